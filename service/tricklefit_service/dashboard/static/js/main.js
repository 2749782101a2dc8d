// The frame around the views, and which view the address asks for.

import { forgetScope, knowsScope, may, readScope } from "./access.js";
import { forgetKey, session, storedKey } from "./api.js";
import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { fileView } from "./file/view.js";
import { watchHealth } from "./health.js";
import { askForKey } from "./key.js";
import { modelView } from "./model/view.js";
import { modelsView } from "./models/view.js";
import { failure } from "./panels.js";
import { playgroundView } from "./playground/view.js";
import { pollOnce } from "./poll.js";
import { isDark, toggleTheme } from "./theme.js";

const main = document.querySelector("main");
const light = h("span");
const keyButton = button("Forget the key", signOut, { kind: "quiet", glyph: "key", iconOnly: true });
const themeButton = button("Dark theme", toggleTheme, { kind: "quiet", glyph: "moon", iconOnly: true });
let visit;

/** A view takes a signal that aborts when the user leaves it, and returns its elements. */
function route() {
  const [, section, name] = location.hash.split("/");
  if (section === "file") return { section, title: "From a file", view: fileView };
  if (section === "playground") return { section, title: "Playground", view: playgroundView };
  if (section === "models" && name) return { section, title: name, view: (signal) => modelView(signal, name) };
  return { section: "models", title: "Models", view: modelsView };
}

function show() {
  visit?.abort();
  visit = new AbortController();
  const { section, title, view } = route();
  document.title = `${title} · Tricklefit`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  keyButton.hidden = !storedKey();
  if (knowsScope()) {
    document.querySelector("nav [data-section=file]").hidden = !may("admin");
    fill(main, view(visit.signal));
  } else {
    fill(main);
    const { signal } = visit;
    pollOnce(
      signal,
      () => readScope(signal).then(show),
      (error) => fill(main, failure(error)),
    );
  }
}

/** The view stops asking until there is a key, whose scope may differ. */
function signIn() {
  visit.abort();
  forgetScope();
  askForKey(show);
}

function signOut() {
  forgetKey();
  location.reload();
}

function showTheme() {
  themeButton.ariaPressed = isDark();
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
// A view is still empty when the browser would do this, so the list of models does it for itself.
history.scrollRestoration = "manual";
session.addEventListener("unauthenticated", signIn);
document.addEventListener("themechange", showTheme);
document.getElementById("skip").addEventListener("click", () => main.focus());
fill(document.getElementById("tools"), light, keyButton, themeButton);
watchHealth(light, document.getElementById("outage"));
showTheme();
show();
