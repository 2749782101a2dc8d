// The playground: a founding rule or a network on a few points, a step at a time.

import { get } from "../api.js";
import { button, segments } from "../controls.js";
import { toast } from "../dialogs.js";
import { fill, h, redraw } from "../dom.js";
import { rounded } from "../format.js";
import { remembered } from "../memory.js";
import { card, failure, notice, pageHeading, placeholder } from "../panels.js";
import { newestOnly, pollOnce } from "../poll.js";
import { classroomTable } from "./classroom.js";
import { MOST_POINTS, SETS, fit, lessonFor } from "./lessons.js";
import { ending, remarksOn, whereabouts } from "./outcome.js";
import { classMark, plane } from "./plane.js";
import { player } from "./player.js";
import { planesOf } from "./regions.js";
import { settingsForm } from "./settings.js";

const SAME_POINT = 0.11;
const kept = remembered("playground", { set: "and", ownPoints: [], settings: null });

const className = (label, group) => [classMark(group), typeof label === "number" ? rounded(label) : label];

function playground(signal, catalogue) {
  const settings = settingsForm(catalogue, kept.settings, run);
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
  const remarks = h("div.stack");
  const nextSignal = newestOnly(signal);
  let brush = 0;
  let result, threshold;

  function chooseSet(chosen) {
    kept.set = chosen;
    if (chosen === "clusters" && settings.read().rule !== "mlp") settings.chooseRule("multiclass_perceptron");
    run();
  }

  function tryNetwork() {
    settings.chooseRule("mlp");
    run();
  }

  function togglePoint(x) {
    const { ownPoints } = kept;
    const others = ownPoints.filter((point) => Math.hypot(point.x[0] - x[0], point.x[1] - x[1]) > SAME_POINT);
    if (others.length === MOST_POINTS) return toast(`The plane holds ${MOST_POINTS} points at most`, "warn");
    setPoints(others.length < ownPoints.length ? others : [...others, { x, group: brush }]);
  }

  function setPoints(points) {
    kept.ownPoints = points;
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
    const { trace, history, initial } = result;
    const step = (trace ?? history)[position - 1];
    const isOver = position === (trace ?? history).length;
    if (trace) surface.showStep(planesOf(step ?? initial, threshold), step?.x);
    else surface.showScores(step?.grid ?? []);
    steps.show(position);
    progress.textContent = whereabouts(result, position);
    fill(verdict, isOver && ending(result));
    const offer = isOver && trace && result.mistakes > 0 && kept.set === "xor";
    fill(
      remarks,
      remarksOn(result, isOver),
      offer && h("div.actions", button("Try a multilayer perceptron", tryNetwork)),
    );
  }

  function showNothing(why) {
    transport.load([]);
    steps.load(null);
    surface.showStep([]);
    for (const element of [progress, verdict, remarks]) fill(element);
    fill(trouble, why);
  }

  async function run() {
    const [signal, chosen, isOwn] = [nextSignal(), settings.read(), kept.set === "own"];
    const lesson = lessonFor(kept.set, chosen.rule, kept.ownPoints);
    surface.showLesson(lesson, isOwn);
    redraw(legend, [lesson.classes, isOwn], drawLegend);
    advice.textContent = lesson.isMerged
      ? "With two classes, one group is set against the rest"
      : isOwn
        ? "Click to add or remove a point"
        : "Each shade is where a class wins";
    if (settings.fault()) return showNothing(notice("warn", settings.fault()));
    kept.settings = chosen;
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
    transport.load(result.trace ?? result.history, { atEnd: isOwn });
  }

  run();
  return [
    h("section.card", { "aria-label": "Settings" }, segments("Points", SETS, kept.set, chooseSet), settings.element),
    h(
      "div.lesson",
      card("Decision boundary", { hint: advice, tools: legend }, surface.element),
      card("Classroom table", { hint: progress, tools: verdict }, transport.element, trouble, steps.element, remarks),
    ),
  ];
}

export function playgroundView(signal) {
  const content = h("div.stack");

  async function load() {
    const { rules } = await get("v1/rules", { signal });
    fill(content, playground(signal, rules));
  }

  pollOnce(signal, load, (error) => redraw(content, error.message, () => failure(error)));
  return [
    pageHeading("Playground", "Step through the four founding rules, and a network that goes beyond them"),
    content,
  ];
}
