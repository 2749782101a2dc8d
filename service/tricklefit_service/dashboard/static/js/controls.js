// Buttons and form fields.

import { toast } from "./dialogs.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

/** If `action` is async, clicks are passed over until it ends, and its failure is shown. */
export function button(label, action, { kind, glyph, iconOnly = false } = {}) {
  const name = iconOnly ? { "aria-label": label, title: label } : {};
  const element = h("button.button", { type: "button", ...name }, glyph && icon(glyph), !iconOnly && label);
  element.classList.add(...[kind, iconOnly && "square"].filter(Boolean));
  element.addEventListener("click", async () => {
    if (element.ariaBusy || element.ariaDisabled) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(sentence(error.message), "bad");
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/** Not `disabled`, which would drop the keyboard's focus. */
export function setEnabled(element, enabled) {
  element.ariaDisabled = enabled ? null : "true";
}

export const field = (label, control) => h("label.field", h("span", label), control);
export const checkbox = (label, input) => h("label.check", input, label);

/** `options` are `[value, label]` pairs. */
export function select(options, chosen, attributes = {}) {
  const items = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, items);
}

/** Radio buttons that look like one bar. */
export function segments(legend, options, chosen, onChoice) {
  const radios = options.map(([value, label]) => {
    const attributes = { type: "radio", name: legend, checked: value === chosen, onchange: () => onChoice(value) };
    return h("label", h("input", attributes), h("span", label));
  });
  return h("div.segments", { role: "radiogroup", "aria-label": legend }, radios);
}

export function form(onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return h("form", { onsubmit }, children);
}

export function commandToCopy(text) {
  const code = h("code", text);
  const copy = async () => {
    // The clipboard API is missing on plain HTTP beyond localhost.
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else {
      getSelection().selectAllChildren(code);
      document.execCommand("copy");
    }
    toast("Copied");
  };
  return h("div.command", h("pre", code), button("Copy", copy, { kind: "quiet", glyph: "copy", iconOnly: true }));
}
