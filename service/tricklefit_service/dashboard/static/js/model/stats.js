// A model's headline numbers.

import { h, redraw } from "../dom.js";
import { bytes, count, counted, measureOf, number, rate } from "../format.js";
import { stat } from "../panels.js";
import { speedometer } from "../speedometer.js";

function secondMeasure({ task, metrics }) {
  if (task === "regression") return `RMSE ${number(metrics.rmse)} · R² ${number(metrics.r2)}`;
  return metrics.auc == null ? `Macro F1 ${number(metrics.macro_f1)}` : `AUC ${number(metrics.auc)}`;
}

export function statsRow() {
  const element = h("dl.stats");
  const speedAt = speedometer();

  function show(info) {
    const { field, name, format, naive, naiveName } = measureOf(info.task);
    const { recent } = info.metrics;
    const stats = [
      [`Recent ${name}`, format(recent?.[field]), `${naiveName}: ${format(recent?.baselines[naive])}`],
      [`Lifetime ${name}`, format(info.metrics[field]), secondMeasure(info)],
      ["Learned", count(info.learned), `of ${count(info.accepted)} accepted`],
      ["Speed", rate(speedAt(info.learned)), "samples per second"],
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
