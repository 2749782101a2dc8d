// The playground's sets of points, and how each rule spells their classes. The rules themselves run in the service.

import { post } from "../api.js";
import { gridOver } from "./contours.js";

export const MOST_POINTS = 100;
export const MOST_EPOCHS = 50;
const TOLERANCE = 1e-3;
const MOST_LISTED = 4;

/** `labels` are by group of points. `low` is the input that stands for false in a logic gate. */
export const RULES = {
  perceptron: { title: "Perceptron", labels: [-1, 1], low: -1, task: "binary" },
  threshold_perceptron: { title: "Threshold perceptron", labels: [0, 1], low: 0, task: "binary" },
  adaline: { title: "Adaline", labels: [-1, 1], low: -1, task: "binary" },
  multiclass_perceptron: { title: "Multiclass perceptron", labels: ["A", "B", "C"], low: -1, task: "multiclass" },
  mlp: { title: "Multilayer perceptron", labels: ["A", "B", "C"], low: -1 },
};

export const SETS = [
  ["and", "AND"],
  ["or", "OR"],
  ["xor", "XOR"],
  ["clusters", "Three clusters"],
  ["own", "Your own"],
];

const GATES = { and: (a, b) => a && b, or: (a, b) => a || b, xor: (a, b) => a !== b };
// Textbooks list bipolar inputs from true down, and binary ones from zero up.
const INPUTS = [
  [true, true],
  [true, false],
  [false, true],
  [false, false],
];
const CENTRES = [
  [-0.9, -0.45],
  [0.2, 0.85],
  [0.9, -0.5],
];
const POINTS_A_CLUSTER = 8;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

function gatePoints(gate, low) {
  const inputs = low === 0 ? INPUTS.toReversed() : INPUTS;
  return inputs.map((pair) => ({ x: pair.map((isOn) => (isOn ? 1 : low)), group: Number(gate(...pair)) }));
}

/** A small spiral about each centre, taken in turns so that the classes are mixed. */
function clusterPoints() {
  return Array.from({ length: POINTS_A_CLUSTER * CENTRES.length }, (_, place) => {
    const group = place % CENTRES.length;
    const reach = 0.26 * Math.sqrt(POINTS_A_CLUSTER - Math.floor(place / CENTRES.length) - 0.5);
    const offset = [Math.cos(place * GOLDEN_ANGLE), Math.sin(place * GOLDEN_ANGLE)];
    return { x: CENTRES[group].map((centre, axis) => Math.round(10 * (centre + reach * offset[axis])) / 10), group };
  });
}

/** The points with the classes that the rule sees, and the stretch of each axis that shows them. */
export function lessonFor(set, ruleName, ownPoints) {
  const { labels, low } = RULES[ruleName];
  const gate = GATES[set];
  const given = gate ? gatePoints(gate, low) : set === "own" ? ownPoints : clusterPoints();
  // A rule of two classes learns the second group against the rest.
  const points = given.map(({ x, group }) => ({ x, group: group < labels.length ? group : 0 }));
  const hasThird = set === "own" || points.some(({ group }) => group === 2);
  return {
    points,
    classes: labels.slice(0, hasThird ? 3 : 2),
    range: gate && low === 0 ? [-0.5, 1.5] : [-2, 2],
    isMerged: given.some(({ group }) => group >= labels.length),
  };
}

/** `/v1/fit` stores no model, so there is none to leave behind, whenever the tab is closed. */
export async function fit({ points, classes, range }, { rule, params, epochs }, signal) {
  const json = {
    model: { rule, task: RULES[rule].task, features: 2, classes, params },
    samples: { x: points.map(({ x }) => x), y: points.map(({ group }) => classes[group]) },
  };
  const query = { max_epochs: epochs, tolerance: TOLERANCE };
  if (rule !== "mlp") return post("v1/fit", { query: { ...query, trace: true }, json, signal });
  // No weights describe a network, so it scores a grid after each epoch, and the points too if they are few.
  const listed = points.length <= MOST_LISTED && classes.length === 2 ? points : [];
  const probes = [...listed.map(({ x }) => x), ...gridOver(range)];
  const { history, ...result } = await post("v1/fit", { query, json: { ...json, probes }, signal });
  const split = ({ scores, ...epoch }) => ({
    ...epoch,
    nets: scores.slice(0, listed.length),
    grid: scores.slice(listed.length),
  });
  return { ...result, listed, history: history.map(split) };
}
