// Where a model goes wrong: the confusion matrix, or for regression the error plot.

import { chart } from "../charts/chart.js";
import { MOST_CLASSES, confusionFigure } from "../charts/confusion.js";
import { errorFigure } from "../charts/errors.js";
import { segments } from "../controls.js";
import { h, redraw } from "../dom.js";
import { count, counted, percent, sentence } from "../format.js";
import { bars, card } from "../panels.js";

const MIX_UPS_FROM_CLASSES = 11;
const MIX_UPS = 4;

/** In a large matrix the eye cannot find the worst cells, so they are also listed. */
function worstMixUps({ per_class: classes, confusion }) {
  if (classes.length < MIX_UPS_FROM_CLASSES) return [];
  const mixUps = confusion.flatMap((row, truth) =>
    row.flatMap((value, guess) => (value && guess !== truth ? [{ truth, guess, value }] : [])),
  );
  return mixUps
    .sort((a, b) => b.value - a.value)
    .slice(0, MIX_UPS)
    .map(({ truth, guess, value }) => ({
      name: `${classes[truth].label}`,
      tag: `taken for ${classes[guess].label}`,
      value,
    }));
}

export function mistakesCard(signal, task) {
  const plot = chart(signal);
  const [hint, mixUps] = [h("span"), h("div.mix-ups")];
  let span = "recent";
  let report;

  function showErrors(pairs) {
    hint.textContent = `The latest ${counted(pairs.length, "prediction")}; those on the line were exact`;
    plot.show(`Error plot of ${counted(pairs.length, "prediction")}`, (colours) => errorFigure(pairs, colours));
  }

  function showConfusion(scores) {
    const classes = scores.per_class.length;
    const cut = classes > MOST_CLASSES ? `, for the ${MOST_CLASSES} commonest classes` : "";
    hint.textContent = `Over ${counted(scores.samples, "sample")}${cut}`;
    plot.show(`Confusion matrix of ${count(classes)} classes, ${percent(scores.accuracy)} right`, (colours) =>
      confusionFigure(scores, colours),
    );
    redraw(mixUps, worstMixUps(scores), (worst) => worst.length > 0 && bars(worst, count));
  }

  function show(latest = report) {
    report = latest;
    if (!report?.metrics.samples) {
      hint.textContent = "";
      redraw(mixUps, [], () => null);
      plot.showEmpty("No sample has been scored yet.");
    } else if (task === "regression") showErrors(report.recent_predictions);
    else showConfusion(span === "recent" ? report.metrics.recent : report.metrics);
  }

  function choose(chosen) {
    span = chosen;
    show();
  }

  const spans = [
    ["recent", "Recent"],
    ["lifetime", "Lifetime"],
  ];
  const [title, tools] =
    task === "regression" ? ["Error plot"] : ["Confusion matrix", segments("Span", spans, span, choose)];
  return {
    element: card(title, { hint, tools }, plot.element, mixUps),
    show,
    showError: (error) => plot.showEmpty(sentence(error.message)),
  };
}
