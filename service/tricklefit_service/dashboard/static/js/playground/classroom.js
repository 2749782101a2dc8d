// The classroom table: a row for each step of the trace, filled in as far as the lesson has come.

import { fill, h } from "../dom.js";
import { rounded } from "../format.js";
import { table } from "../panels.js";

const EARLIER_ROWS = 60;

const label = (value) => (typeof value === "number" ? rounded(value) : (value ?? "?"));

/** The numbers of a step or of the initial weights, a list for each cell. */
const weightCells = ({ weights, bias }) =>
  Array.isArray(bias) ? weights.map((row, place) => [...row, bias[place]]) : [[weights[0]], [weights[1]], [bias]];

function columnsFor({ classes }) {
  const nets = classes?.map((name) => `Net ${name}`) ?? ["Net"];
  const weights = classes?.map((name) => `${name}: w₁, w₂, b`) ?? ["w₁", "w₂", "b"];
  const group = (titles) => titles.map((title, place) => [title, place ? "number" : "number divide"]);
  return [["Epoch"], ...group(["x₁", "x₂", "Target"]), ...group([...nets, "Output"]), ...group(weights)];
}

function weightTexts(state, before = state) {
  const earlier = weightCells(before);
  return weightCells(state).map((numbers, place) => {
    const text = numbers.map(rounded).join(", ");
    return String(numbers) === String(earlier[place]) ? text : h("mark", text);
  });
}

export function classroomTable(onPick) {
  const element = h("div.classroom");
  let result, columns, body;

  function row(position, attributes, texts) {
    const cells = columns.map(([, kind], place) => h("td", { class: kind }, texts[place]));
    return h("tr", { ...attributes, onclick: () => onPick(position) }, cells);
  }

  function stepRow(place, position) {
    const { trace, initial } = result;
    const step = trace[place];
    const opensEpoch = step.epoch !== trace[place - 1]?.epoch;
    const given = [opensEpoch && String(step.epoch), ...step.x.map(rounded), label(step.target)];
    const output = h(step.output === step.target ? "span" : "span.wrong", label(step.output));
    const worked = [...[step.net].flat().map(rounded), output, ...weightTexts(step, trace[place - 1] ?? initial)];
    const kinds = [opensEpoch && "opens", place >= position && "ahead"].filter(Boolean).join(" ");
    const attributes = { class: kinds, "aria-current": place + 1 === position && "step" };
    return row(place + 1, attributes, place < position ? [...given, ...worked] : given);
  }

  return {
    element,
    load(latest) {
      result = latest;
      [columns, body] = result ? [columnsFor(result), h("tbody")] : [];
      fill(element, result && table("Steps", columns, body));
    },
    /** `position` counts the steps taken. The rest of the epoch is listed, but not yet worked out. */
    show(position) {
      const { trace, initial } = result;
      const epoch = trace[Math.min(position, trace.length - 1)].epoch;
      const end = trace.findLastIndex((step) => step.epoch === epoch) + 1;
      const start = Math.max(0, position - EARLIER_ROWS);
      const weights = weightTexts(initial);
      const blanks = Array(columns.length - weights.length - 1);
      const first = !start && row(0, { "aria-current": !position && "step" }, ["Start", ...blanks, ...weights]);
      fill(
        body,
        first,
        trace.slice(start, end).map((_, offset) => stepRow(start + offset, position)),
      );
      const frame = element.firstChild;
      frame.scrollTop = body.querySelector("[aria-current]").offsetTop - frame.clientHeight * 0.7;
    },
  };
}
