// A model's headline numbers.

import { h, redraw } from "../dom.js";
import { bytes, count, counted, measureOf, number, rate } from "../format.js";
import { stat } from "../panels.js";
import { speedometer } from "../speedometer.js";

function secondMeasure({ task, metrics }) {
  if (task === "regression") return `RMSE ${number(metrics.rmse)} · R² ${number(metrics.r2)}`;
  return metrics.auc == null ? `Macro F1 ${number(metrics.macro_f1)}` : `AUC ${number(metrics.auc)}`;
}

function bestBaseline({ task, metrics }) {
  const { field, format, naive, naiveName } = measureOf(task);
  const { [naive]: usual, last_label: last } = metrics.recent?.baselines ?? {};
  const lastIsBetter = field === "mae" ? last < usual : last > usual;
  return lastIsBetter ? `Last label: ${format(last)}` : `${naiveName}: ${format(usual)}`;
}

export function statsRow() {
  const element = h("dl.stats");
  const speedAt = speedometer();

  function show(info) {
    const { field, name, format } = measureOf(info.task);
    const { recent, samples } = info.metrics;
    // A restore takes samples back, and an import brings its own, so the queue's count can differ.
    const origin =
      samples === info.learned
        ? `of ${count(info.accepted)} accepted`
        : `${count(info.learned)} processed by its queue`;
    const stats = [
      [`Recent ${name}`, format(recent?.[field]), bestBaseline(info)],
      [`Lifetime ${name}`, format(info.metrics[field]), secondMeasure(info)],
      ["Learned", count(samples), origin],
      ["Speed", rate(speedAt(info.learned)), "samples per second", "live"],
      [
        "Backlog",
        count(info.backlog),
        info.pending ? `${counted(info.pending, "label")} awaited` : bytes(info.backlog_bytes),
      ],
    ];
    redraw(element, stats, () => stats.map((parts) => stat(...parts)));
  }

  return { element, show };
}
