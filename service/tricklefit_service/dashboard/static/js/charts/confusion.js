// The confusion matrix, shaded by each cell's share of its true class.

import { count, counted, percent } from "../format.js";
import { literal } from "./chart.js";

export const MOST_CLASSES = 100;
const MOST_NAMED = 16;
const MOST_NUMBERED = 10;
const NAME_CHARS = 14;

const shortened = (name) => ([...name].length > NAME_CHARS ? `${[...name].slice(0, NAME_CHARS - 1).join("")}…` : name);

/** The places of the commonest classes, in the model's order. */
function shownPlaces(classes) {
  const places = [...classes.keys()].sort((a, b) => classes[b].support - classes[a].support);
  return places.slice(0, MOST_CLASSES).sort((a, b) => a - b);
}

export function confusionFigure({ per_class: classes, confusion }, colours) {
  const places = shownPlaces(classes);
  const names = places.map((place) => String(classes[place].label));
  const cells = (value) => places.map((truth, row) => places.map((guess, column) => value(truth, guess, row, column)));
  const share = (truth, guess) => confusion[truth][guess] / (classes[truth].support || 1);
  const few = places.length <= MOST_NAMED;
  const safeNames = names.map(literal);

  const describe = (truth, guess, row, column) =>
    `True: ${safeNames[row]}<br>Predicted: ${safeNames[column]}<br>` +
    `${counted(confusion[truth][guess], "sample")}, ${percent(share(truth, guess))} of the class`;
  const annotate = (truth, guess, y, x) => {
    const color = share(truth, guess) > 0.5 ? colours.surface : colours.text;
    return {
      x,
      y,
      text: count(confusion[truth][guess]),
      showarrow: false,
      font: { color, size: places.length > 4 ? 11 : 15 },
    };
  };
  // Axes are numbered, since two long labels can be the same once shortened.
  const axis = (title) => ({
    title,
    tickvals: few ? [...names.keys()] : [],
    ticktext: names.map((name) => literal(shortened(name))),
    ticks: "",
    showgrid: false,
  });
  const heatmap = {
    type: "heatmap",
    // Among many classes each mistake is rare, and the root keeps it visible.
    z: cells(few ? share : (truth, guess) => Math.sqrt(share(truth, guess))),
    zmin: 0,
    zmax: 1,
    colorscale: [
      [0, colours.sunken],
      [1, colours.accent],
    ],
    showscale: false,
    // With no gap at all, Plotly would set a style attribute, which the policy blocks.
    xgap: few ? 3 : 0.1,
    ygap: few ? 3 : 0.1,
    text: cells(describe),
    hovertemplate: "%{text}<extra></extra>",
  };
  return {
    data: [heatmap],
    layout: {
      xaxis: axis("Predicted"),
      yaxis: { ...axis("True"), autorange: "reversed" },
      annotations: places.length <= MOST_NUMBERED ? cells(annotate).flat() : [],
    },
  };
}
