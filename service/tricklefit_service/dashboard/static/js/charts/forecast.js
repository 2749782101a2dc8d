// A series' latest labels, and its forecast within a band.

import { number } from "../format.js";
import { literal } from "./chart.js";

/** `past` has `times` and `labels`; `ahead` has `times`, `y` and `interval`. */
export function forecastFigure(past, ahead, timeName, colours) {
  const trace = (x, y, color, text) => ({
    x,
    y,
    text,
    mode: x.length > 1 ? "lines" : "markers",
    line: { color, width: 2 },
    marker: { color },
    hovertemplate: "%{x}<br>%{text}<extra></extra>",
  });
  const ends = (side) => ahead.interval.map((pair) => pair[side]);
  const edge = (side) => ({ x: ahead.times, y: ends(side), mode: "lines", line: { width: 0 }, hoverinfo: "skip" });
  const forecasts = ahead.y.map(
    (y, step) => `Forecast ${number(y)}, from ${ahead.interval[step].map(number).join(" to ")}`,
  );
  return {
    data: [
      { name: "Low", ...edge(0) },
      { name: "High", ...edge(1), fill: "tonexty", fillcolor: colours["accent-band"] },
      { name: "Labels", ...trace(past.times, past.labels, colours.muted, past.labels.map(number)) },
      { name: "Forecast", ...trace(ahead.times, ahead.y, colours.accent, forecasts) },
    ],
    layout: {
      hovermode: "closest",
      hoverdistance: -1,
      xaxis: { title: literal(timeName), showgrid: false },
      yaxis: { fixedrange: true },
    },
  };
}
