// A form to try a prediction, and its answer.

import { may } from "../access.js";
import { modelPath, post } from "../api.js";
import { form } from "../controls.js";
import { fill, h } from "../dom.js";
import { count, number, percent, signed } from "../format.js";
import { card, failure, notice, placeholder } from "../panels.js";
import { newestOnly } from "../poll.js";
import { knownValues } from "./categories.js";
import { explanation } from "./explanation.js";
import { COVERAGE } from "./forecast.js";
import { featuresOf, rowFields } from "./inputs.js";

const RANKED_CLASSES = 4;
const NAMED_VALUES = 8;
const NAMED_UNKNOWNS = 5;

const givesIntervals = ({ task, rule, candidates }) => task === "regression" && Boolean(candidates || rule === "rls");

function answer({ y, probability, top, interval }, task) {
  const verdict = y == null ? "Undecided" : task === "regression" ? number(y) : String(y);
  const chance = y != null && (top?.find((ranked) => ranked.y === y)?.probability ?? probability);
  const doubt = interval
    ? `${100 * COVERAGE}% likely between ${interval.map(number).join(" and ")}`
    : typeof chance === "number" && `${percent(chance)} likely`;
  const sureness = (ranked) => (ranked.probability == null ? signed(ranked.score) : percent(ranked.probability));
  const rivals = task === "multiclass" ? top.slice(1) : [];
  return [
    h("p.verdict", h("strong", verdict), doubt && h("span.muted", doubt)),
    rivals.length > 0 && h("p.muted", "Then ", rivals.map((ranked) => `${ranked.y} (${sureness(ranked)})`).join(", ")),
  ];
}

async function unknownNotice(name, feature, value, signal) {
  const known = may("learn") && (await knownValues(name, feature, { limit: NAMED_VALUES }, signal));
  const more = known.total > NAMED_VALUES ? ` and ${count(known.total - NAMED_VALUES)} more` : "";
  const offer = known.total > 0 && ` It knows ${known.values.map((one) => `“${one}”`).join(", ")}${more}.`;
  return notice("warn", `The model has not learned “${value}” as a value of “${feature}”, so it cannot use it.`, offer);
}

export function predictionCard(signal, current) {
  const fields = rowFields(signal, current().name);
  const result = h("div.answer", { "aria-live": "polite" });
  const aged = h("p.caution", "The model has moved on since this answer.");
  const nextSignal = newestOnly(signal);
  let answeredAt, shownFor;

  function clear() {
    nextSignal();
    answeredAt = undefined;
    fill(result, placeholder("The answer and its reasons appear here."));
  }

  async function predict() {
    const [info, signal] = [current(), nextSignal()];
    const { name, task } = info;
    const query = {
      explain: true,
      top_k: task === "regression" ? null : RANKED_CLASSES,
      interval: givesIntervals(info) ? COVERAGE : null,
    };
    try {
      const x = fields.row();
      // As a batch of one, so that a list of lists in the JSON box is refused as a bad row.
      const reply = await post(modelPath(name, "/predict"), { query, json: [{ x }], signal });
      const first = Object.fromEntries(Object.entries(reply).map(([part, rows]) => [part, rows[0]]));
      const given = new Map(
        featuresOf(info).map(([feature, type], place) => [
          feature,
          { type, value: x[Array.isArray(x) ? place : feature] },
        ]),
      );
      const unknown = first.explanation.inputs.filter((one) => one.unknown).slice(0, NAMED_UNKNOWNS);
      const notices = await Promise.all(
        unknown.map(({ input }) => unknownNotice(name, input, given.get(input).value, signal)),
      );
      answeredAt = reply.position;
      aged.hidden = true;
      fill(result, answer(first, task), aged, notices, first.score != null && explanation(info, given, first));
    } catch (error) {
      if (!signal.aborted) fill(result, failure(error));
    }
  }

  function show(info) {
    aged.hidden = !(info.position > answeredAt);
    const features = JSON.stringify(info.features);
    if (features === shownFor) return;
    shownFor = features;
    fields.show(featuresOf(info));
    clear();
  }

  const submit = h("div.actions", h("button.button.primary", "Predict"));
  const hint = "Nothing is learned from it. An empty field counts as missing";
  return {
    element: card("Try a prediction", { hint }, h("div.columns", form(predict, fields.element, submit), result)),
    show,
    /** An answer from before this position came from a state that the model has left. */
    dropBefore(position) {
      if (answeredAt < position) clear();
    },
  };
}
