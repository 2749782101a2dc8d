// The classroom table: a row for each step of the trace, filled in as far as the lesson has come.

import { fill, h } from "../dom.js";
import { rounded, sentence } from "../format.js";
import { table } from "../panels.js";

const EARLIER_ROWS = 60;

const label = (value) => (typeof value === "number" ? rounded(value) : (value ?? "?"));

/** The numbers of a step or of the initial weights, a list for each cell. */
const weightCells = ({ weights, bias }) =>
  Array.isArray(bias) ? weights.map((row, place) => [...row, bias[place]]) : [[weights[0]], [weights[1]], [bias]];

const group = (titles, kind = "") => titles.map((title, place) => [title, `number ${kind} ${place ? "" : "divide"}`]);
const judged = (text, isRight) => h(isRight ? "span" : "span.wrong", text);

function weightTexts(state, before = state) {
  const earlier = weightCells(before);
  return weightCells(state).map((numbers, place) => {
    const text = numbers.map(rounded).join(", ");
    return String(numbers) === String(earlier[place]) ? text : h("mark", text);
  });
}

/** A row for each step of a linear rule. */
function stepLayout({ classes, trace, initial }) {
  const nets = classes?.map((name) => `Net ${name}`) ?? ["Net"];
  const extras = ["error", "rate"].filter((name) => trace.some((step) => name in step));
  const weights = classes?.map((name) => `${name}: w₁, w₂, b`) ?? ["w₁", "w₂", "b"];
  return {
    steps: trace,
    columns: [
      ["Epoch"],
      ...group(["x₁", "x₂", "Target"]),
      ...group([...nets, "Output"]),
      ...group(extras.map(sentence), "second"),
      ...group(weights, "second"),
    ],
    start: [...Array(4 + nets.length + extras.length), ...weightTexts(initial)],
    given: (step) => [...step.x.map(rounded), label(step.target)],
    worked: (step, before = initial) => [
      ...[step.net].flat().map(rounded),
      judged(label(step.output), step.output === step.target),
      ...extras.map((name) => name in step && rounded(step[name])),
      ...weightTexts(step, before),
    ],
  };
}

/** A row for each epoch of a network. A net above 0 stands for the second class. */
function epochLayout({ history, listed }) {
  const nets = listed.map(({ x }) => `Net at ${x.map(rounded).join(", ")}`);
  return {
    steps: history,
    columns: [["Epoch"], ...group(["Wrong", "Log loss"]), ...group(nets, "second")],
    start: [],
    given: () => [],
    worked: (epoch) => [
      judged(String(epoch.mistakes), !epoch.mistakes),
      rounded(epoch.log_loss),
      ...epoch.nets.map((net, place) => judged(rounded(net), net >= 0 === Boolean(listed[place].group))),
    ],
  };
}

export function classroomTable(onPick) {
  const element = h("div.classroom");
  let layout, body;

  function row(position, attributes, texts) {
    const cells = layout.columns.map(([, kind], place) => h("td", { class: kind }, texts[place]));
    return h("tr", { ...attributes, onclick: () => onPick(position) }, cells);
  }

  function stepRow(place, position) {
    const [step, before] = [layout.steps[place], layout.steps[place - 1]];
    const opensEpoch = step.epoch !== before?.epoch;
    const worked = place < position ? layout.worked(step, before) : [];
    const kinds = [opensEpoch && "opens", place >= position && "ahead"].filter(Boolean).join(" ");
    const attributes = { class: kinds, "aria-current": place + 1 === position && "step" };
    return row(place + 1, attributes, [opensEpoch && String(step.epoch), ...layout.given(step), ...worked]);
  }

  return {
    element,
    load(result) {
      [layout, body] = result ? [(result.trace ? stepLayout : epochLayout)(result), h("tbody")] : [];
      fill(element, result && table("Steps", layout.columns, body));
      if (!result) return;
      // For a narrow screen, where a row takes two lines.
      const second = layout.columns.filter(([, kind]) => kind?.includes("second")).length;
      element.style.setProperty("--first-line", layout.columns.length - second);
      element.style.setProperty("--second-line", second);
    },
    /** `position` counts the steps taken. The rest of the epoch is listed, but not yet worked out. */
    show(position) {
      const { steps } = layout;
      const epoch = steps[Math.min(position, steps.length - 1)].epoch;
      const end = steps.findLastIndex((step) => step.epoch === epoch) + 1;
      const start = Math.max(0, position - EARLIER_ROWS);
      fill(
        body,
        !start && row(0, { "aria-current": !position && "step" }, ["Start", ...layout.start]),
        steps.slice(start, end).map((_, offset) => stepRow(start + offset, position)),
      );
      const frame = element.firstChild;
      frame.scrollTop = body.querySelector("[aria-current]").offsetTop - frame.clientHeight * 0.7;
    },
  };
}
