// The playground: one of the founding rules on a few points, a step at a time.

import { get } from "../api.js";
import { button, segments } from "../controls.js";
import { toast } from "../dialogs.js";
import { fill, h, redraw } from "../dom.js";
import { counted, rounded } from "../format.js";
import { badge, card, failure, notice, pageHeading, placeholder } from "../panels.js";
import { newestOnly, poll } from "../poll.js";
import { classroomTable } from "./classroom.js";
import { MOST_POINTS, SETS, fit, lessonFor } from "./lessons.js";
import { classMark, plane } from "./plane.js";
import { player } from "./player.js";
import { planesOf } from "./regions.js";
import { settingsForm } from "./settings.js";

const SAME_POINT = 0.11;

const className = (label, group) => [classMark(group), typeof label === "number" ? rounded(label) : label];

function whereabouts({ trace, epochs }, position) {
  if (!position) return `Before the first of ${counted(trace.length, "step")}`;
  return `Epoch ${trace[position - 1].epoch} of ${epochs} · step ${position} of ${trace.length}`;
}

const ending = ({ converged, epochs }) =>
  converged
    ? badge(`Converged in ${counted(epochs, "epoch")}`, "good")
    : badge(`Not converged after ${counted(epochs, "epoch")}`, "warn");

function playground(signal, catalogue) {
  const settings = settingsForm(catalogue, run);
  const surface = plane(togglePoint);
  const transport = player(signal, showStep);
  const steps = classroomTable(transport.seek);
  const [legend, advice, progress, verdict, trouble] = [
    h("div"),
    h("span"),
    h("span"),
    h("div", { role: "status" }),
    h("div"),
  ];
  const nextSignal = newestOnly(signal);
  let set = "and";
  let ownPoints = [];
  let brush = 0;
  let result, threshold;

  function chooseSet(chosen) {
    set = chosen;
    if (set === "clusters") settings.chooseRule("multiclass_perceptron");
    run();
  }

  function togglePoint(x) {
    const others = ownPoints.filter((point) => Math.hypot(point.x[0] - x[0], point.x[1] - x[1]) > SAME_POINT);
    if (others.length === MOST_POINTS) return toast(`The plane holds ${MOST_POINTS} points at most`, "warn");
    setPoints(others.length < ownPoints.length ? others : [...others, { x, group: brush }]);
  }

  function setPoints(points) {
    ownPoints = points;
    run();
  }

  function drawLegend([classes, isOwn]) {
    if (!isOwn)
      return h(
        "div.classes",
        classes.map((label, group) => h("span", className(label, group))),
      );
    if (brush >= classes.length) brush = 0;
    const brushes = classes.map((label, group) => [group, className(label, group)]);
    const picker = segments("Class of new points", brushes, brush, (group) => (brush = group));
    return h(
      "div.actions",
      picker,
      button("Clear", () => setPoints([])),
    );
  }

  function showStep(position) {
    const step = result.trace[position - 1];
    surface.showStep(planesOf(step ?? result.initial, threshold), step?.x);
    steps.show(position);
    progress.textContent = whereabouts(result, position);
    fill(verdict, position === result.trace.length && ending(result));
  }

  function showNothing(why) {
    transport.load([]);
    steps.load(null);
    surface.showStep([]);
    for (const element of [progress, verdict]) fill(element);
    fill(trouble, why);
  }

  async function run() {
    const [signal, chosen, isOwn] = [nextSignal(), settings.read(), set === "own"];
    const lesson = lessonFor(set, chosen.rule, ownPoints);
    surface.showLesson(lesson, isOwn);
    redraw(legend, [lesson.classes, isOwn], drawLegend);
    advice.textContent = lesson.isMerged
      ? "With two classes, one group is set against the rest"
      : isOwn
        ? "Click to add or remove a point"
        : "Each shade is where a class wins";
    if (settings.fault()) return showNothing(notice("warn", settings.fault()));
    if (!lesson.points.length) return showNothing(placeholder("Click on the plane to add points."));
    try {
      result = await fit(lesson, chosen, signal);
    } catch (error) {
      if (!signal.aborted) showNothing([failure(error), button("Try again", run)]);
      return;
    }
    threshold = chosen.params.threshold;
    fill(trouble);
    steps.load(result);
    // Someone who is placing points wants to see at once where the boundary ends up.
    transport.load(result.trace, { atEnd: isOwn });
  }

  run();
  return [
    h("section.card", { "aria-label": "Settings" }, segments("Points", SETS, set, chooseSet), settings.element),
    h(
      "div.lesson",
      card("Decision boundary", { hint: advice, tools: legend }, surface.element),
      card("Classroom table", { hint: progress, tools: verdict }, transport.element, trouble, steps.element),
    ),
  ];
}

export function playgroundView(signal) {
  const content = h("div.stack");
  const loaded = new AbortController();

  async function load() {
    const { rules } = await get("v1/rules", { signal });
    loaded.abort();
    fill(content, playground(signal, rules));
  }

  poll(AbortSignal.any([signal, loaded.signal]), load, (error) => redraw(content, error.message, () => failure(error)));
  return [pageHeading("Playground", "Step through the four founding rules"), content];
}
