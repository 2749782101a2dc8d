// A field for a number. The browser's own drops a comma without a word, so that 1,5 becomes 15.

import { h } from "./dom.js";

const NUMBER = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i;
const MAY_BE_THOUSANDS = /^[+-]?[1-9]\d{0,2},\d{3}$/;

const textOf = (input) => input.value.trim().replace(/^−/, "-");

/** Null if the field is empty. */
export const numberIn = (input) => (textOf(input) ? Number(textOf(input).replace(",", ".")) : null);

function faultIn(input) {
  const text = textOf(input);
  if (MAY_BE_THOUSANDS.test(text)) return `Write ${text.replace(",", "")} or ${text.replace(",", ".")}.`;
  return !text || (NUMBER.test(text) && Number.isFinite(numberIn(input))) ? "" : "Write a number, such as 1.5.";
}

export function setNumber(input, value) {
  input.value = value;
  input.setCustomValidity(faultIn(input));
}

export function numberInput(attributes) {
  const oninput = () => input.setCustomValidity(faultIn(input));
  const input = h("input", { autocomplete: "off", spellcheck: "false", oninput, ...attributes });
  return input;
}
