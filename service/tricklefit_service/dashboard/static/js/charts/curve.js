// The learning curve beside its baselines, with drift events and snapshots marked.

import { h, redraw } from "../dom.js";
import { count, counted, measureOf, moment } from "../format.js";
import { card } from "../panels.js";
import { chart, literal } from "./chart.js";

const MARK_HEIGHT = 0.975;

/** The newest stretch may hold only a few samples, which would make the end of the curve jump about. */
function steadied(history) {
  if (history.length < 3) return history;
  const [start, middle, end] = history.slice(-3);
  const share = (end.samples - middle.samples) / (end.samples - start.samples);
  const mean = (field) => middle[field] + share * (end[field] - middle[field]);
  const joined = { samples: end.samples, model: mean("model"), naive: mean("naive"), last_label: mean("last_label") };
  return [...history.slice(0, -2), joined];
}

function lines(history, measure, colours) {
  const x = history.map((point) => point.samples);
  const trace = (name, field, line, more) => {
    const y = history.map((point) => point[field]);
    const mode = history.length > 1 ? "lines" : "markers";
    const text = y.map(measure.format);
    return { name, x, y, text, mode, line, marker: { color: line.color }, hovertemplate: "%{text}", ...more };
  };
  const faint = { opacity: 0.65 };
  const area = { fill: "tozeroy", fillcolor: colours["accent-soft"] };
  return [
    trace("Model", "model", { color: colours.accent, width: 2.5 }, area),
    trace(measure.naiveName, "naive", { color: colours.muted, width: 1.25 }, faint),
    trace("Last label", "last_label", { color: colours.muted, width: 1.25, dash: "dot" }, faint),
  ];
}

/** Events are drawn along the top edge, on an axis of their own. Automatic ones are many, so they get less ink. */
function marks(name, events, describe, symbol, color) {
  const x = events.map((event) => event.samples);
  const trace = {
    name,
    x,
    y: x.map(() => MARK_HEIGHT),
    yaxis: "y2",
    text: events.map(describe),
    mode: "markers",
    marker: { symbol: events.map((event) => (event.automatic ? `${symbol}-open` : symbol)), color, size: 9 },
    cliponaxis: false,
    hovertemplate: "%{text}",
  };
  const line = { color, width: 1, dash: "4px,4px" };
  const shapes = events
    .filter((event) => !event.automatic)
    .map(({ samples: at }) => ({ type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: MARK_HEIGHT, line }));
  return { trace, shapes };
}

function figure({ history, drift }, snapshots, measure, colours) {
  const change = (event) => `${measure.format(event.before)} → ${measure.format(event.after)}`;
  const taken = (snapshot) => literal(snapshot.note || moment(snapshot.created));
  const events = [
    marks("Drift", drift, change, "triangle-down", colours.negative),
    marks("Snapshot", snapshots, taken, "diamond", colours.good),
  ];
  const scale = measure.field === "accuracy" ? { range: [0, 1.08], tickformat: ".0%" } : { rangemode: "tozero" };
  return {
    data: [...lines(steadied(history), measure, colours), ...events.map(({ trace }) => trace)],
    layout: {
      hovermode: "x unified",
      shapes: events.flatMap(({ shapes }) => shapes),
      xaxis: {
        title: "Samples learned",
        showgrid: false,
        hoverformat: ",",
        spikecolor: colours.muted,
        spikethickness: -2,
        spikedash: "solid",
      },
      yaxis: { ...scale, fixedrange: true },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    },
  };
}

export function curveCard(signal, task) {
  const measure = measureOf(task);
  const curve = chart(signal);
  const legend = h("ul.legend");
  const hint = `The ${measure.name} on each sample just before it is learned`;

  function show(report, allSnapshots = []) {
    const last = report.history.at(-1);
    // After a restore, later snapshots lie beyond the end of the curve.
    const snapshots = allSnapshots.filter((snapshot) => snapshot.samples <= last?.samples);
    const keys = [
      ["model", "Model"],
      ["naive", measure.naiveName],
      ["last-label", "Last label"],
      report.drift.length && ["drift", "Drift"],
      snapshots.length && ["snapshot", "Snapshot"],
    ].filter((key) => last && key);
    redraw(legend, keys, () => keys.map(([kind, name]) => h(`li.${kind}`, name)));
    if (!last) return curve.showEmpty("The curve starts with the first sample.");
    curve.show(
      `Learning curve: ${measure.name} ${measure.format(last.model)} at ${count(last.samples)} samples, ` +
        `${counted(report.drift.length, "drift event")}, ${counted(snapshots.length, "snapshot")}`,
      (colours) => figure(report, snapshots, measure, colours),
    );
  }

  return { element: card("Learning curve", { hint, tools: legend }, curve.element), show };
}
