// The strongest weights by name. The service picks them, so a million weights cost the page nothing.

import { get, modelPath } from "../api.js";
import { select } from "../controls.js";
import { h, redraw } from "../dom.js";
import { sentence } from "../format.js";
import { bars, card, placeholder } from "../panels.js";
import { poll } from "../poll.js";

const SHOWN = 11;

export function weightsCard(signal, current) {
  const [content, tools] = [h("div"), h("div")];
  let label = "";
  let shown;

  function classPicker(classes) {
    if (!classes.length) return null;
    if (!classes.includes(label)) label = "";
    const onchange = (event) => {
      label = event.target.value;
      refresh();
    };
    const options = [["", "All classes"], ...classes.map((known) => [known, known])];
    return select(options, label, { "aria-label": "Class", onchange });
  }

  function list(weights) {
    if (!weights.length) return placeholder("Every weight is still zero.");
    const tagOf = (item) => (label || item.label == null ? null : `for ${item.label}`);
    return bars(
      weights.map((item) => ({ name: item.feature, tag: tagOf(item), value: item.weight, size: item.strength })),
    );
  }

  async function read() {
    const { name, position, known_classes: classes = [] } = current();
    redraw(tools, classes.map(String).sort(), classPicker);
    const wanted = `${position} ${label}`;
    if (wanted === shown) return;
    const { weights } = await get(modelPath(name, "/weights/strongest"), { query: { limit: SHOWN, label }, signal });
    shown = wanted;
    redraw(content, weights, list);
  }

  const refresh = poll(signal, read, (error) => redraw(content, sentence(error.message), placeholder));
  const { task, classes } = current();
  const hint = ["Ranked by effect", task === "binary" && `; positive ones favour “${classes[1]}”`];
  return { element: card("Strongest weights", { hint, tools }, content) };
}
