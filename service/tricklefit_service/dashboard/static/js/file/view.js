// From a file: choose a table, check what was inferred, and watch it being learned.

import { may } from "../access.js";
import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { notice, pageHeading } from "../panels.js";
import { newestOnly } from "../poll.js";
import { fileInput } from "./picker.js";
import { progressStep } from "./progress.js";
import { reviewStep } from "./review.js";

const STEPS = ["Choose a file", "Check the columns", "Watch it learn"];

function dropZone(onFile) {
  return h(
    "label.drop",
    fileInput(onFile),
    icon("upload"),
    h("strong", "Drop a CSV file here"),
    h("span.muted", "Or an .xlsx workbook, JSON records or Parquet, with a column that holds what to predict"),
    h("span.button.primary", "Choose a file"),
  );
}

/** The whole window takes the file: a near miss would make the browser leave the page to show it. */
function acceptDrops(signal, content, onFile) {
  const react = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    content.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) onFile(event.dataTransfer.files[0]);
  };
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, react, { signal });
}

export function fileView(signal) {
  const heading = pageHeading("From a file", "Make a model from a table, and watch it learn");
  if (!may("admin")) return [heading, notice("warn", "Making a model needs a key with the scope admin.")];
  const steps = STEPS.map((name) => h("li", name));
  const content = h("div.stack", { tabindex: -1 });
  const nextSignal = newestOnly(signal);

  function enter(step, draw) {
    for (const [place, item] of steps.entries()) item.ariaCurrent = place === step ? "step" : null;
    fill(content, draw(nextSignal()));
    content.focus({ preventScroll: true });
  }

  const choose = () => enter(0, () => dropZone(review));
  const review = (file) => enter(1, (signal) => reviewStep(signal, file, { onCancel: choose, onQueued: watch }));
  const watch = (model, receipt) => enter(2, (signal) => progressStep(signal, model, receipt, choose));

  acceptDrops(signal, content, review);
  choose();
  return [heading, h("ol.steps", steps), content];
}
