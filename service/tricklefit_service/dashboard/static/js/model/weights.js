// The strongest weights by name. The service picks them, so a million weights cost the page nothing.

import { select } from "../controls.js";
import { h, keyed, redraw } from "../dom.js";
import { bars, card, placeholder } from "../panels.js";
import { follow } from "./live.js";

const SHOWN = 11;

export function weightsCard(signal, current) {
  const [content, hint] = [h("div"), h("span")];
  const picker = select([], "", { "aria-label": "Class", onchange: () => refresh() });
  const showClasses = keyed(picker, (label) => ({ element: h("option", { value: label }, label || "All classes") }));

  function list([weights, label]) {
    if (!weights.length) return placeholder("Every weight is still zero.");
    const tagOf = (item) => (label || item.label == null ? null : `for ${item.label}`);
    return bars(
      weights.map((item) => ({ name: item.feature, tag: tagOf(item), value: item.weight, size: item.strength })),
    );
  }

  function show({ task, classes, known_classes: known = [] }) {
    picker.hidden = !known.length;
    showClasses(["", ...known.map(String).sort()]);
    redraw(hint, `Ranked by effect${task === "binary" ? `; positive ones favour “${classes[1]}”` : ""}`, String);
  }

  const refresh = follow(signal, current, "/weights/strongest", {
    query: () => ({ limit: SHOWN, label: picker.value }),
    content,
    onReply: ({ weights }) => redraw(content, [weights, picker.value], list),
  });
  return { element: card("Strongest weights", { hint, tools: picker }, content), show };
}
