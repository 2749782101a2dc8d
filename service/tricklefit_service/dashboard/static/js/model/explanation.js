// What a prediction's score is made of: each input's part, and then each word's.

import { h } from "../dom.js";
import { counted, number, signed } from "../format.js";
import { bars } from "../panels.js";

const MOST_PARTS = 8;
const MOST_OTHERS = 300;

/** The largest parts, and the others behind a line with their sum. */
function partBars(parts, last = []) {
  const shown = parts.toSorted((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const others = shown.splice(MOST_PARTS).filter(({ value }) => value);
  const sum = others.reduce((total, { value }) => total + value, 0);
  const largest = Math.max(...[...shown, ...last].map(({ value }) => Math.abs(value)));
  const summary = h("summary", `${counted(others.length, "smaller part")}, ${signed(sum)} together`);
  return [
    bars([...shown, ...last]),
    others.length > 0 && h("details", summary, bars(others.slice(0, MOST_OTHERS), signed, largest)),
  ];
}

/** What the part of an input is the part of. */
function origin({ usual, unknown }, value, type) {
  if (unknown) return "unknown value";
  if (value == null) return "missing";
  if (type === "category") return String(value);
  if (type === "number" && typeof value === "number") return `${number(value)}, measured from ${number(usual ?? 0)}`;
}

function directions({ task, classes }, y) {
  const [down, up] = {
    regression: () => ["Lowers it", "Raises it"],
    binary: () => classes.map((label) => `Towards “${label}”`),
    multiclass: () => [`Against “${y}”`, `Towards “${y}”`],
  }[task]();
  return h("ul.legend", h("li.raises", `+ ${up}`), h("li.lowers", `− ${down}`));
}

/** `given` maps each feature's name to its type and value. */
export function explanation(info, given, { y, score, explanation: { bias, inputs } }) {
  const parts = inputs.map((one) => {
    const { type, value } = given.get(one.input) ?? {};
    // A cross is no feature, and the part of a time is that of the labels before it.
    const tag = one.input === info.time ? "its calendar and earlier labels" : type && origin(one, value, type);
    return { name: one.input, tag, value: one.part };
  });
  const wordBars = ({ input, words }) => [
    h("h3", "Word by word in ", h("bdi", input)),
    partBars(Object.entries(words).map(([name, value]) => ({ name, value }))),
  ];
  const threshold = info.params.threshold ? `, against a threshold of ${number(info.params.threshold)}` : "";
  return [
    h("h3", `What makes up the score of ${number(score)}${threshold}`),
    directions(info, y),
    partBars(parts, [{ name: "Bias", tag: "before any input", value: bias }]),
    inputs.filter(({ words, part }) => words && part).map(wordBars),
  ];
}
