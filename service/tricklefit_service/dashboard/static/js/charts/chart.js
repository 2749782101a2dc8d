// A Plotly chart that follows the theme and the size of its box.

import { fill, h } from "../dom.js";
import { placeholder } from "../panels.js";

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };
const COLOURS = [
  "text",
  "muted",
  "line",
  "surface",
  "sunken",
  "accent",
  "accent-soft",
  "accent-band",
  "negative",
  "good",
  "warn",
];
let loading;

/** Plotly is large, so only a view that draws a chart loads it. */
function plotly() {
  loading ??= new Promise((resolve, reject) => {
    const src = new URL("../../lib/plotly.js", import.meta.url);
    const onerror = () => {
      loading = null;
      reject(new Error("the chart library did not load"));
    };
    document.head.append(h("script", { src, onload: () => resolve(globalThis.Plotly), onerror }));
  });
  return loading;
}

/**
 * Plotly reads tags and entities in its strings, so users' text has to pass through here.
 * Of its tags only `<br>` is of use to us: it draws the others with style attributes, which the policy blocks.
 */
export const literal = (text) => String(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);

function baseLayout({ xaxis, yaxis, ...layout }, colours, family) {
  const axis = ({ title, ...own }) => ({
    title: { text: title, font: { size: 12 }, standoff: 10 },
    gridcolor: colours.line,
    zeroline: false,
    automargin: true,
    separatethousands: true,
    ticklabelstandoff: 6,
    ...own,
  });
  return {
    font: { family, size: 12, color: colours.muted },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { t: 8, r: 8, b: 8, l: 8 },
    hoverlabel: {
      align: "left",
      bgcolor: colours.surface,
      bordercolor: colours.line,
      font: { family, color: colours.text },
    },
    showlegend: false,
    // On a touch screen, a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    // Keeps the user's zoom through live updates.
    uirevision: true,
    xaxis: axis(xaxis),
    yaxis: axis(yaxis),
    ...layout,
  };
}

/** `show` takes words for those who cannot see the chart, and a function from colours to `{ data, layout }`. */
export function chart(signal) {
  const plot = h("div.plot", { role: "img" });
  const element = h("div.chart");
  let figure;

  async function draw() {
    const Plotly = await plotly().catch(() => null);
    if (!figure || signal.aborted) return;
    if (!Plotly) return fill(element, placeholder("The chart could not be loaded."));
    if (!plot.isConnected) fill(element, plot);
    const style = getComputedStyle(element);
    const colours = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const { data, layout } = figure(colours);
    const size = { width: element.clientWidth, height: element.clientHeight };
    await Plotly.react(plot, data, baseLayout({ ...layout, ...size }, colours, style.fontFamily), CONFIG);
  }

  const observer = new ResizeObserver(() => requestAnimationFrame(draw));
  observer.observe(element);
  document.addEventListener("themechange", draw, { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    globalThis.Plotly?.purge(plot);
  });

  return {
    element,
    show(description, nextFigure) {
      plot.ariaLabel = description;
      figure = nextFigure;
      draw();
    },
    showEmpty(...content) {
      figure = null;
      fill(element, placeholder(content));
    },
  };
}
