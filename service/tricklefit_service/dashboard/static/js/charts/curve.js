// The learning curve beside its baselines, with its events marked and listed.

import { h, keyed, redraw } from "../dom.js";
import { count, counted, measureOf, moment, sentence } from "../format.js";
import { card } from "../panels.js";
import { whenScored } from "../quality.js";
import { chart, literal } from "./chart.js";

// Each kind has a height of its own, since a restore lies exactly where its snapshot does.
const MARKS = {
  drift: { name: "Drift", symbol: "triangle-down", colour: "negative", height: 0.88 },
  restore: { name: "Restore", symbol: "triangle-left", colour: "warn", height: 0.93 },
  snapshot: { name: "Snapshot", symbol: "diamond", colour: "good", height: 0.98 },
};

/** The newest stretch may hold only a few samples, which would make the end of the curve jump about. */
function steadied(history) {
  if (history.length < 3) return history;
  const [start, middle, end] = history.slice(-3);
  const share = (end.samples - middle.samples) / (end.samples - start.samples);
  const mean = (field) => middle[field] + share * (end[field] - middle[field]);
  const joined = { samples: end.samples, model: mean("model"), naive: mean("naive"), last_label: mean("last_label") };
  return [...history.slice(0, -2), joined];
}

/** All that is marked, each with its words. A snapshot of an undone history has no place on this curve. */
function eventsOf({ metrics, drift, restores }, snapshots, { name, format }) {
  const event = (kind, { samples, automatic }, what, detail) => ({
    kind,
    samples,
    automatic,
    text: `${what} at ${counted(samples, "sample")}: ${detail}`,
  });
  return [
    ...drift.map((one) =>
      event("drift", one, "Drift", `${name} went from ${format(one.before)} to ${format(one.after)}`),
    ),
    ...restores.map((one) =>
      one.reset
        ? event("restore", one, "Reset", "the model started anew")
        : event("restore", one, "Restore", "the model went back to this point"),
    ),
    ...snapshots
      .filter((one) => !one.undone && one.samples <= metrics.samples)
      .map((one) => event("snapshot", one, "Snapshot", one.note || moment(one.created))),
  ];
}

function lines(history, measure, colours) {
  const names = { model: "Model", naive: measure.naiveName, last_label: "Last label" };
  const describe = (point) => [
    `Up to ${counted(point.samples, "sample")}`,
    ...Object.entries(names).map(([field, name]) => `${name}: ${measure.format(point[field])}`),
  ];
  const trace = (field, line, more) => ({
    name: names[field],
    x: history.map((point) => point.samples),
    y: history.map((point) => point[field]),
    text: history.map((point) => describe(point).join("<br>")),
    mode: history.length > 1 ? "lines" : "markers",
    line,
    marker: { color: line.color },
    ...more,
  });
  const faint = { opacity: 0.65 };
  const area = { fill: "tozeroy", fillcolor: colours["accent-soft"] };
  return [
    trace("model", { color: colours.accent, width: 2.5 }, area),
    trace("naive", { color: colours.muted, width: 1.25 }, faint),
    trace("last_label", { color: colours.muted, width: 1.25, dash: "dot" }, faint),
  ];
}

/** Events are drawn along the top edge, on an axis of their own. Automatic ones are many, so they get less ink. */
function marks({ name, symbol, colour, height }, events, colours) {
  const color = colours[colour];
  const trace = {
    name,
    x: events.map((event) => event.samples),
    y: events.map(() => height),
    yaxis: "y2",
    text: events.map((event) => literal(event.text).replace(": ", "<br>")),
    mode: "markers",
    marker: { symbol: events.map((event) => (event.automatic ? `${symbol}-open` : symbol)), color, size: 10 },
    cliponaxis: false,
  };
  const line = { color, width: 1, dash: "4px,4px" };
  const shapes = events
    .filter((event) => !event.automatic)
    .map(({ samples: at }) => ({ type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: height, line }));
  return { trace, shapes };
}

function figure(history, events, measure, colours) {
  const marked = Object.entries(MARKS).map(([kind, look]) =>
    marks(
      look,
      events.filter((event) => event.kind === kind),
      colours,
    ),
  );
  const traces = [...lines(steadied(history), measure, colours), ...marked.map(({ trace }) => trace)];
  const scale = measure.field === "accuracy" ? { range: [0, 1.18], tickformat: ".0%" } : { rangemode: "tozero" };
  return {
    data: traces.map((trace) => ({ ...trace, hovertemplate: "%{text}<extra></extra>" })),
    layout: {
      // A tooltip is of one point, and names its place. A shared one would put a mark at its neighbour's.
      hovermode: "closest",
      hoverdistance: -1,
      shapes: marked.flatMap(({ shapes }) => shapes),
      xaxis: { title: "Samples learned", showgrid: false },
      yaxis: { ...scale, fixedrange: true },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    },
  };
}

export function curveCard(signal, task) {
  const measure = measureOf(task);
  const curve = chart(signal);
  const [hint, legend, list] = [
    h("span"),
    h("ul.legend"),
    h("ul.legend.events", { "aria-label": "Events", tabindex: 0 }),
  ];
  const listEvents = keyed(
    list,
    ({ kind, text }) => ({ element: h(`li.${kind}`, text) }),
    ({ text }) => text,
  );

  function showKeys(keys, events) {
    redraw(legend, keys, () => keys.map(([kind, name]) => h(`li.${kind}`, name)));
    // Snapshots have a list of their own.
    listEvents(events.filter(({ kind }) => kind !== "snapshot").sort((a, b) => b.samples - a.samples));
  }

  function show(report, snapshots = []) {
    const last = report.history.at(-1);
    const events = eventsOf(report, snapshots, measure);
    const amount = (kind) => events.filter((event) => event.kind === kind).length;
    const keys = [
      ["model", "Model"],
      ["naive", measure.naiveName],
      ["last-label", "Last label"],
      ...Object.entries(MARKS).flatMap(([kind, { name }]) => (amount(kind) ? [[kind, name]] : [])),
    ];
    hint.textContent = `The ${measure.name} on each sample, predicted ${whenScored(report.metrics)}`;
    showKeys(last ? keys : [], events);
    if (!last) return curve.showEmpty("The curve starts with the first sample.");
    curve.show(
      `Learning curve: ${measure.name} ${measure.format(last.model)} at ${count(last.samples)} samples, ` +
        `${counted(amount("drift"), "drift event")}, ${counted(amount("snapshot"), "snapshot")}`,
      (colours) => figure(report.history, events, measure, colours),
    );
  }

  function showError(error) {
    showKeys([], []);
    curve.showEmpty(sentence(error.message));
  }

  return { element: card("Learning curve", { hint, tools: legend }, curve.element, list), show, showError };
}
