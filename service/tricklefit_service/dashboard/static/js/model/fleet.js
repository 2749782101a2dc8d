// The keys of a model with `per` that it predicts worst.

import { h, redraw } from "../dom.js";
import { count, counted, measureOf } from "../format.js";
import { bars, card, placeholder } from "../panels.js";
import { follow } from "./live.js";

const SHOWN = 10;

export function fleetCard(signal, current) {
  const { field, name, format } = measureOf(current().task);
  const [content, hint] = [h("div"), h("span")];

  function list(keys) {
    if (!keys.length) return placeholder("No key has enough samples yet.");
    return bars(
      keys.map((scores) => ({ name: scores.key, tag: counted(scores.samples, "sample"), value: scores[field] })),
      format,
    );
  }

  function onReply({ keys, total, dropped }) {
    const gone = dropped ? `; ${count(dropped)} idle ones were dropped` : "";
    hint.textContent = `Recent ${name}, among ${counted(total, "value")} of “${current().per}”${gone}`;
    redraw(content, keys, list);
  }

  follow(signal, current, "/metrics/keys", { query: () => ({ limit: SHOWN }), content, onReply });
  return { element: card("Worst keys", { hint }, content) };
}
