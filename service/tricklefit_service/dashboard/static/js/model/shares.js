// The learners of a blend, and each one's share in what is served.

import { h, redraw } from "../dom.js";
import { percent } from "../format.js";
import { bars, card } from "../panels.js";

const KINDS = {
  cautious: "linear, for a weak signal",
  steady: "linear, for a signal that stays",
  slow: "linear, for weights that wander",
  mlp: "network, for smooth curves",
  trees: "for steps and thresholds",
  tracking: "for a trend beyond the trees",
};

export function sharesCard() {
  const content = h("div");

  function show({ candidates }) {
    const items = candidates.map(({ name, rule, share }) => ({ name, tag: KINDS[name] ?? rule, value: share }));
    redraw(content, items, () => bars(items, percent));
  }

  return { element: card("Learners in the blend", { hint: "Each one's share in what is served" }, content), show };
}
