// For a model with `time`: what it expects after the last label, from that series alone.

import { modelPath, post } from "../api.js";
import { chart } from "../charts/chart.js";
import { forecastFigure } from "../charts/forecast.js";
import { h } from "../dom.js";
import { counted, number, sentence } from "../format.js";
import { card } from "../panels.js";
import { categoryInput } from "./categories.js";
import { featuresOf } from "./inputs.js";
import { follow } from "./live.js";

export const COVERAGE = 0.9;
const PAST_STEPS = 96;
const MOST_STEPS = 32;

/** At the series' usual step, and at most half as far as it goes back. */
function timesAfter(times) {
  const gaps = times.slice(1).map((time, place) => time - times[place]);
  const step = gaps.sort((a, b) => a - b)[gaps.length >> 1];
  const length = Math.min(MOST_STEPS, times.length >> 1);
  return Array.from({ length }, (_, place) => times.at(-1) + (place + 1) * step);
}

export function forecastCard(signal, current) {
  const { name, time, per } = current();
  const plot = chart(signal);
  const picker =
    per && categoryInput(signal, name, per, { "aria-label": `Forecast for ${per}`, onchange: () => refresh() });

  async function onReply({ key, times, labels }) {
    if (times.length < 2) return plot.showEmpty("A forecast needs labels of two times at least.");
    const features = featuresOf(current());
    const isClock = new Map(features).get(time) === "datetime";
    // With no zone, Plotly and the service both take a time as it is written.
    const written = (at) => (isClock ? new Date(1000 * at).toISOString().slice(0, -1) : at);
    const ahead = timesAfter(times).map(written);
    const known = Object.fromEntries(features.map(([feature]) => [feature, feature === per ? key : null]));
    const json = ahead.map((at) => ({ x: { ...known, [time]: at } }));
    const { y, interval } = await post(modelPath(name, "/predict"), { query: { interval: COVERAGE }, json, signal });
    if (picker) picker.input.placeholder = key;
    plot.show(
      `Forecast of ${counted(y.length, "step")}; the next is ${number(y[0])}, from ${interval[0].map(number).join(" to ")}`,
      (colours) => forecastFigure({ times: times.map(written), labels }, { times: ahead, y, interval }, time, colours),
    );
  }

  const refresh = follow(signal, current, "/series", {
    query: () => ({ limit: PAST_STEPS, key: picker?.input.value }),
    onReply,
    onRefusal: (error) => plot.showEmpty(sentence(error.message)),
  });
  const hint = `From the latest labels alone. ${100 * COVERAGE}% of labels should fall within the band`;
  const tools = picker && h("div.key-picker", h("span.muted", per), picker.input, picker.list);
  return { element: card("Forecast", { hint, tools }, plot.element) };
}
