// The choice of rule and its params. Summaries and defaults are the service's.

import { checkbox, field, form, select } from "../controls.js";
import { h } from "../dom.js";
import { numberIn, numberInput, setNumber } from "../numbers.js";
import { MOST_EPOCHS, RULES } from "./lessons.js";

const DEFAULT_EPOCHS = 20;

export function settingsForm(catalogue, earlier, onChange) {
  const rule = select(Object.entries(RULES).map(([name, { title }]) => [name, title]));
  const [rate, threshold] = [numberInput({ required: true }), numberInput({ required: true })];
  const epochs = numberInput({ required: true, inputmode: "numeric", value: DEFAULT_EPOCHS });
  const init = select([
    ["zeros", "Zeros"],
    ["random", "Random"],
  ]);
  const learnBias = h("input", { type: "checkbox", checked: true });
  const summary = h("p.muted");
  const element = form(
    onChange,
    h(
      "div.settings",
      field("Rule", rule),
      field("Learning rate", rate),
      field("Threshold", threshold),
      field("First weights", init),
      field("Epochs at most", epochs),
      checkbox("Learn the bias", learnBias),
    ),
    summary,
  );

  function chooseRule(name) {
    const { params, summary: text } = catalogue.find((known) => known.name === name);
    rule.value = name;
    setNumber(rate, params.learning_rate.default);
    setNumber(threshold, params.threshold?.default ?? 0);
    threshold.disabled = !params.threshold;
    for (const control of [init, learnBias]) control.closest("label").hidden = control.disabled = !params.init;
    summary.textContent = text;
  }

  function read() {
    const params = { learning_rate: numberIn(rate) };
    if (!init.disabled) Object.assign(params, { init: init.value, learn_bias: learnBias.checked });
    if (!threshold.disabled) params.threshold = numberIn(threshold);
    return { rule: rule.value, params, epochs: numberIn(epochs) };
  }

  function write({ params, ...chosen }) {
    setNumber(rate, params.learning_rate);
    setNumber(threshold, params.threshold ?? 0);
    setNumber(epochs, chosen.epochs);
    init.value = params.init ?? init.value;
    learnBias.checked = params.learn_bias ?? true;
  }

  /** What is wrong with the first field that cannot be used, if there is one. */
  function fault() {
    const input = element.querySelector("input:invalid");
    if (input) return `${input.labels[0].textContent}: ${input.validationMessage}`;
    const most = numberIn(epochs);
    if (!Number.isInteger(most) || most < 1 || most > MOST_EPOCHS)
      return `Epochs at most: Write a whole number from 1 to ${MOST_EPOCHS}.`;
  }

  element.addEventListener("input", (event) => {
    if (event.target === rule) chooseRule(rule.value);
    onChange();
  });
  chooseRule(earlier?.rule ?? rule.value);
  if (earlier) write(earlier);
  return { element, read, fault, chooseRule };
}
