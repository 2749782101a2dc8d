// All models, a page at a time, with search.

import { may } from "../access.js";
import { get } from "../api.js";
import { button, setEnabled } from "../controls.js";
import { fill, h, redraw } from "../dom.js";
import { count, counted } from "../format.js";
import { icon } from "../icons.js";
import { remembered } from "../memory.js";
import { failure, notice, pageHeading, placeholder } from "../panels.js";
import { poll } from "../poll.js";
import { staleness } from "../staleness.js";
import { modelRows } from "./rows.js";
import { welcome } from "./welcome.js";

const PAGE_SIZE = 25;
// Coming back from a model finds the list as it was left. `cursors` leads to its page, and `link` had the focus.
const place = remembered("list", { search: "", cursors: [], scroll: 0, link: null });

export function modelsView(signal) {
  const rows = modelRows();
  const [total, range, trouble, content, noMatch] = [h("span"), h("span.muted"), h("div"), h("div"), h("div")];
  const search = h("input.search", {
    type: "search",
    placeholder: "Search models",
    "aria-label": "Search models",
    maxlength: 128,
    value: place.search,
    oninput: () => go({ search: search.value.trim(), cursors: [] }),
  });
  let next;
  let isShown = false;
  const previousButton = button("Previous", () => go({ cursors: place.cursors.slice(0, -1) }));
  const nextButton = button("Next", () => next && go({ cursors: [...place.cursors, next] }));
  const pager = h("footer", range, h("div.actions", previousButton, nextButton));
  const list = h("section.card.model-list", rows.element, noMatch, pager);
  const learnLink = h("a.button.primary", { href: "#/file" }, icon("upload"), "Learn a file");
  const tools = h("div.actions", search, may("admin") && learnLink);
  const stale = staleness(content);

  function go(change) {
    Object.assign(place, change);
    next = null;
    refresh();
  }

  async function read() {
    const { cursors } = place;
    const query = { search: place.search, after: cursors.at(-1), limit: PAGE_SIZE };
    const page = await get("v1/models", { query, signal });
    if (cursors !== place.cursors) return;
    if (!page.models.length && cursors.length && !page.incomplete) return go({ cursors: cursors.slice(0, -1) });
    show(page);
    if (!isShown) returnToPlace();
    isShown = true;
  }

  function returnToPlace() {
    const link = [...content.querySelectorAll("tbody a")].find(({ hash }) => hash === place.link);
    if (document.activeElement !== search) link?.focus({ preventScroll: true });
    scrollTo(0, place.scroll);
  }

  function keepPlace() {
    if (isShown) Object.assign(place, { scroll: scrollY, link: document.activeElement.hash ?? null });
  }

  function show(page) {
    const isEmpty = !page.total && !place.search && !page.incomplete;
    const skipped = place.cursors.length * PAGE_SIZE;
    next = page.next;
    tools.hidden = isEmpty;
    pager.hidden = !next && !skipped;
    total.textContent = place.search ? counted(page.total, "match", "matches") : counted(page.total, "model");
    range.textContent = `${count(skipped + 1)}–${count(skipped + page.models.length)} of ${count(page.total)}`;
    setEnabled(previousButton, skipped);
    setEnabled(nextButton, next);
    rows.show(page.models);
    redraw(
      trouble,
      page.incomplete,
      (some) => some && notice("warn", "A Redis shard is down, so its models are missing from this list."),
    );
    fill(noMatch, !page.total && place.search !== "" && placeholder(`No model has “${place.search}” in its name.`));
    redraw(content, isEmpty, () =>
      !isEmpty ? list : may("admin") ? welcome() : placeholder("There is no model for this key."),
    );
  }

  signal.addEventListener("abort", keepPlace);
  addEventListener("pagehide", keepPlace, { signal });
  const refresh = poll(signal, stale.watch(read), (error) => redraw(trouble, error.message, () => failure(error)));
  return [pageHeading("Models", total, tools), stale.element, trouble, content];
}
