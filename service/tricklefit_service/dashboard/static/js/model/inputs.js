// The fields in which a row is typed.

import { field } from "../controls.js";
import { h, keyed } from "../dom.js";
import { counted } from "../format.js";
import { numberIn, numberInput } from "../numbers.js";
import { categoryInput } from "./categories.js";

const MOST_FIELDS = 40;

/** A spec's features as `[name, type]` pairs. */
export function featuresOf({ features }) {
  if (Number.isInteger(features)) return Array.from({ length: features }, (_, place) => [`x${place + 1}`, "number"]);
  return Array.isArray(features) ? features.map((name) => [name, "number"]) : Object.entries(features);
}

/** An empty field is a missing value. */
function featureField(signal, model, [name, type]) {
  const attributes = { placeholder: type };
  const { input, list } = {
    number: () => ({ input: numberInput(attributes) }),
    category: () => categoryInput(signal, model, name, attributes),
    text: () => ({ input: h("textarea", { rows: 2, ...attributes }) }),
    datetime: () => ({ input: h("input", { type: "datetime-local", step: "any" }) }),
  }[type]();
  return {
    element: h(`div.${type}-field`, field(name, input), list),
    entry: () => [name, type === "number" ? numberIn(input) : input.value || null],
  };
}

/** One box of JSON, for a model with too many features for a form. */
function jsonField(features) {
  const example = JSON.stringify(Object.fromEntries(features.slice(0, 2).map(([name]) => [name, 1])));
  const input = h("textarea", { rows: 6, required: true, spellcheck: "false", placeholder: example });
  const allMissing = Object.fromEntries(features.map(([name]) => [name, null]));
  return {
    element: h(
      "div.text-field",
      field(`The ${counted(features.length, "feature")} as a JSON list, or some of them by name`, input),
    ),
    row() {
      const row = JSON.parse(input.value);
      return row?.constructor === Object ? { ...allMissing, ...row } : row;
    },
  };
}

/** Features can come and go while a model lives. The fields of those that stay keep what was typed. */
export function rowFields(signal, model) {
  const element = h("div.fields");
  const showFields = keyed(
    element,
    (item) => (item.all ? jsonField(item.all) : featureField(signal, model, item)),
    JSON.stringify,
  );
  let fields;
  return {
    element,
    show(features) {
      fields = showFields(features.length > MOST_FIELDS ? [{ all: features }] : features);
    },
    row: () => (fields[0].row ? fields[0].row() : Object.fromEntries(fields.map(({ entry }) => entry()))),
  };
}
