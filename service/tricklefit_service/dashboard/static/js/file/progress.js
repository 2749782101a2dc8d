// The step where the queued file is learned.

import { get, modelPath } from "../api.js";
import { curveCard } from "../charts/curve.js";
import { button } from "../controls.js";
import { h, redraw } from "../dom.js";
import { count, counted, measureOf, rate, sentence } from "../format.js";
import { card, failure, modelLink, notice } from "../panels.js";
import { poll } from "../poll.js";
import { qualityNotice, qualityOf } from "../quality.js";
import { speedometer } from "../speedometer.js";
import { staleness } from "../staleness.js";
import { faultTable } from "./faults.js";

function rejectedCard({ rejected, errors }) {
  const hint = rejected > errors.length && `The first ${count(errors.length)} are listed`;
  return card(`${counted(rejected, "row")} left out`, { hint }, faultTable(errors));
}

function leftOut({ unlabelled, passed_over: passedOver }) {
  return [
    unlabelled && `Left out ${counted(unlabelled, "row")} without a label.`,
    passedOver && `Passed over ${counted(passedOver, "line")} with no row, such as titles, blank lines or totals.`,
  ].map((text) => text && h("li", text));
}

export function progressStep(signal, { name, task }, receipt, onAnother) {
  const bar = h("progress", { "aria-label": "Rows learned", max: receipt.accepted || 1, value: 0 });
  const [title, detail, trouble] = [h("span", { "aria-live": "polite" }, `Learning ${name}`), h("span"), h("div")];
  const curve = curveCard(signal, task);
  const quality = h("div");
  const stale = staleness(detail);
  const speedAt = speedometer();
  const finished = new AbortController();

  async function read() {
    const info = await get(modelPath(name), { signal });
    const isDone = info.position >= receipt.position;
    const { field, format, name: measure } = measureOf(task);
    const speed = speedAt(info.learned);
    const pace = isDone
      ? `recent ${measure} ${format(info.metrics.recent?.[field])}`
      : speed && `${rate(speed)} a second`;
    bar.value = isDone ? bar.max : info.learned + info.skipped;
    detail.textContent = [`${count(info.learned)} of ${counted(receipt.accepted, "row")}`, pace]
      .filter(Boolean)
      .join(" · ");
    redraw(trouble, info.warning, (warning) => warning && notice("warn", sentence(warning)));
    curve.show(await get(modelPath(name, "/metrics"), { signal }));
    if (!isDone) return;
    title.textContent = `${name} has learned the file`;
    redraw(quality, qualityOf(info), qualityNotice);
    finished.abort();
  }

  poll(AbortSignal.any([signal, finished.signal]), stale.watch(read), (error) =>
    redraw(trouble, error.message, () => failure(error)),
  );
  const tools = h(
    "div.actions",
    button("Another file", onAnother),
    h("a.button.primary", { href: modelLink(name) }, "Open the model"),
  );
  return [
    card(title, { hint: detail, tools }, bar, h("ul.remarks", leftOut(receipt)), stale.element, trouble, quality),
    curve.element,
    receipt.rejected > 0 && rejectedCard(receipt),
  ];
}
