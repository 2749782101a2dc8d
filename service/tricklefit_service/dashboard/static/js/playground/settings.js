// The choice of rule and its params. Summaries and defaults are the service's.

import { checkbox, field, form, select } from "../controls.js";
import { h } from "../dom.js";
import { MOST_EPOCHS, RULES } from "./lessons.js";

const DEFAULT_EPOCHS = 20;

export function settingsForm(catalogue, onChange) {
  const numberInput = (attributes) => h("input", { type: "number", step: "any", required: true, ...attributes });
  const rule = select(Object.entries(RULES).map(([name, { title }]) => [name, title]));
  const [rate, threshold] = [numberInput({ min: 0 }), numberInput({ value: 0 })];
  const epochs = numberInput({ min: 1, max: MOST_EPOCHS, step: 1, value: DEFAULT_EPOCHS });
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
    rate.value = params.learning_rate.default;
    threshold.disabled = !params.threshold;
    threshold.value = params.threshold?.default ?? 0;
    summary.textContent = text;
  }

  function read() {
    const params = { learning_rate: rate.valueAsNumber, init: init.value, learn_bias: learnBias.checked };
    if (!threshold.disabled) params.threshold = threshold.valueAsNumber;
    return { rule: rule.value, params, epochs: epochs.valueAsNumber };
  }

  /** What is wrong with the first field that the browser refuses, if any is. */
  function fault() {
    const input = element.querySelector("input:invalid");
    return input && `${input.labels[0].textContent}: ${input.validationMessage}`;
  }

  element.addEventListener("input", (event) => {
    if (event.target === rule) chooseRule(rule.value);
    onChange();
  });
  chooseRule(rule.value);
  return { element, read, fault, chooseRule };
}
