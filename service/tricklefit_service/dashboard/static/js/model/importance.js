// How much each input moves the score.

import { h, redraw } from "../dom.js";
import { percent } from "../format.js";
import { bars, card, placeholder } from "../panels.js";
import { follow } from "./live.js";

const SHOWN = 11;
// Any less would read as 0.0%.
const LEAST_SHARE = 0.0005;

function list(inputs) {
  if (!inputs.length) return placeholder("No input moves the score yet.");
  return bars(
    inputs.map(({ input, share }) => ({ name: input, value: share })),
    percent,
  );
}

export function importanceCard(signal, current) {
  const content = h("div");
  const onReply = ({ inputs }) =>
    redraw(content, inputs.filter(({ share }) => share >= LEAST_SHARE).slice(0, SHOWN), list);
  follow(signal, current, "/importance", { content, onReply });
  return { element: card("Most important inputs", { hint: "Each one's share of what moves the score" }, content) };
}
