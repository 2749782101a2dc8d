// One model, live.

import { may } from "../access.js";
import { get, modelPath } from "../api.js";
import { curveCard } from "../charts/curve.js";
import { fill, h, redraw } from "../dom.js";
import { counted } from "../format.js";
import { icon } from "../icons.js";
import { failure, pageHeading, stateBadge } from "../panels.js";
import { poll } from "../poll.js";
import { qualityNotice, qualityOf } from "../quality.js";
import { staleness } from "../staleness.js";
import { modelActions } from "./actions.js";
import { challengerCard } from "./challenger.js";
import { detailsCard } from "./details.js";
import { fleetCard } from "./fleet.js";
import { forecastCard } from "./forecast.js";
import { importanceCard } from "./importance.js";
import { featuresOf } from "./inputs.js";
import { follow } from "./live.js";
import { mistakesCard } from "./mistakes.js";
import { predictionCard } from "./prediction.js";
import { sharesCard } from "./shares.js";
import { snapshotsCard } from "./snapshots.js";
import { statsRow } from "./stats.js";
import { warningList } from "./warnings.js";
import { weightsCard } from "./weights.js";

/** What decides which cards a page has. A promotion or a restore can change any of it but the id. */
const layoutOf = ({ id, rule, linear, scale, time, per, candidates }) =>
  JSON.stringify([id, rule, linear, scale, time, per, Boolean(candidates)]);

const elementsOf = (parts) => parts.map(({ element }) => element);

function summaryOf(info) {
  const classes = (info.known_classes ?? info.classes)?.length;
  const sizes = [counted(featuresOf(info).length, "feature"), classes && counted(classes, "class", "classes")];
  return [info.rule, info.task, ...sizes].filter(Boolean).join(" · ");
}

/** The cards that tell what a model has learned. Those that show values from its samples need the scope `learn`. */
function insightCards(signal, current) {
  const { linear, scale, per, candidates } = current();
  return [
    // Without scaling, a linear model does not know how much each number varies.
    may("learn") && (scale || !linear) && importanceCard(signal, current),
    candidates?.length > 1 && sharesCard(),
    may("learn") && linear && weightsCard(signal, current),
    may("learn") && per && fleetCard(signal, current),
  ].filter(Boolean);
}

function modelPage(signal, first, refresh, staleNotice) {
  const { name, task } = first;
  const [state, summary, quality] = [h("span.live"), h("span"), h("div")];
  const current = () => info;
  let info = first;
  let report;

  const showCurve = () => report && curve.show(report, snapshots?.all());
  const snapshots = may("admin") ? snapshotsCard(signal, name, refresh, showCurve) : null;
  const actions = may("admin") ? modelActions(current, refresh, snapshots.refresh) : null;
  const warnings = warningList(name, refresh);
  const stats = statsRow();
  const forecast = may("learn") && first.time && task === "regression" ? forecastCard(signal, current) : null;
  const curve = curveCard(signal, task);
  const mistakes = mistakesCard(signal, task);
  const insights = insightCards(signal, current);
  const prediction = predictionCard(signal, current);
  const challenger = challengerCard(signal, current, refresh);
  const details = detailsCard();

  follow(signal, current, "/metrics", {
    onReply(latest) {
      report = latest;
      showCurve();
      mistakes.show(report);
      prediction.dropBefore(report.restores.at(-1)?.position);
    },
    onRefusal(error) {
      report = null;
      for (const part of [curve, mistakes]) part.showError(error);
    },
  });

  return {
    layout: layoutOf(first),
    elements: [
      pageHeading([name, " ", state], summary, actions?.elements),
      staleNotice,
      warnings.element,
      stats.element,
      quality,
      forecast?.element,
      curve.element,
      // The first two are short, and share the room beside the chart.
      h("div.tiles", mistakes.element, h("div.stack", elementsOf(insights.slice(0, 2))), elementsOf(insights.slice(2))),
      prediction.element,
      h("div.tiles", challenger.element, snapshots?.element),
      details.element,
    ],
    update(latest) {
      info = latest;
      redraw(summary, summaryOf(info), String);
      redraw(state, info.state, stateBadge);
      redraw(quality, qualityOf(info), qualityNotice);
      for (const part of [actions, warnings, stats, ...insights, prediction, challenger, details]) part?.show?.(info);
    },
  };
}

export function modelView(signal, name) {
  const content = h("div.stack");
  const stale = staleness(content);
  let page, life;

  function close() {
    life?.abort();
    page = null;
  }

  async function read() {
    const info = await get(modelPath(name), { signal });
    if (page?.layout !== layoutOf(info)) {
      close();
      life = new AbortController();
      page = modelPage(AbortSignal.any([signal, life.signal]), info, refresh, stale.element);
      fill(content, page.elements);
    }
    page.update(info);
  }

  const refresh = poll(signal, stale.watch(read), (error) => {
    if (page || !content.querySelector(".notice.bad")) fill(content, pageHeading(name), stale.element, failure(error));
    close();
  });
  fill(content, pageHeading(name), stale.element);
  return [h("a.back", { href: "#/" }, icon("back"), "Models"), content];
}
