// All models, a page at a time, with search.

import { get } from "../api.js";
import { button, setEnabled } from "../controls.js";
import { fill, h, redraw } from "../dom.js";
import { count, counted } from "../format.js";
import { icon } from "../icons.js";
import { failure, notice, pageHeading, placeholder } from "../panels.js";
import { poll } from "../poll.js";
import { modelRows } from "./rows.js";
import { welcome } from "./welcome.js";

const PAGE_SIZE = 25;
// Outlives the view, so that coming back from a model finds the same page. `cursors` leads to that page.
let place = { search: "", cursors: [] };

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
  const previousButton = button("Previous", () => go({ cursors: place.cursors.slice(0, -1) }));
  const nextButton = button("Next", () => next && go({ cursors: [...place.cursors, next] }));
  const pager = h("footer", range, h("div.actions", previousButton, nextButton));
  const list = h("section.card.model-list", rows.element, noMatch, pager);
  const tools = h("div.actions", search, h("a.button.primary", { href: "#/file" }, icon("upload"), "Learn a file"));

  function go(change) {
    place = { ...place, ...change };
    next = null;
    refresh();
  }

  async function read() {
    const asked = place;
    const query = { search: asked.search, after: asked.cursors.at(-1), limit: PAGE_SIZE };
    const page = await get("v1/models", { query, signal });
    if (asked !== place) return;
    if (!page.models.length && place.cursors.length) return go({ cursors: place.cursors.slice(0, -1) });
    show(page);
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
    redraw(trouble, page.incomplete, (some) => some && notice("warn", "A Redis shard is down, with its models."));
    fill(noMatch, !page.total && placeholder(`No model has “${place.search}” in its name.`));
    redraw(content, isEmpty, () => (isEmpty ? welcome() : list));
  }

  const refresh = poll(signal, read, (error) => redraw(trouble, error.message, () => failure(error)));
  return [pageHeading("Models", total, tools), trouble, content];
}
