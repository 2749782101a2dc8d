// The fields for how a CSV is written, where the service cannot find that out.

import { field, select } from "../controls.js";
import { h } from "../dom.js";

const OPTIONS = {
  separator: ["Separator", { "": "Find out", ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar" }],
  decimal: ["Decimal mark", { "": "Find out", ".": "Point", ",": "Comma" }],
  encoding: ["Encoding", { "": "UTF-8", cp1252: "Windows-1252", "utf-16": "UTF-16" }],
};

/** `onOption` gets the name of the CSV option that changed. */
export function dialectFields(onOption, onMarkers) {
  const pickers = Object.entries(OPTIONS).map(([option, [label, choices]]) => {
    const picker = select(Object.entries(choices), "", { onchange: () => onOption(option) });
    return { option, picker, element: field(label, picker) };
  });
  const markers = h("input", { placeholder: "unknown, -999", oninput: onMarkers });
  const fields = [...pickers.map(({ element }) => element), field("More values that mean missing", markers)];
  const element = h("details", h("summary", "CSV format"), h("div.fields", fields));
  return {
    element,
    options: () => Object.fromEntries(pickers.map(({ option, picker }) => [option, picker.value])),
    markers: () =>
      markers.value
        .split(",")
        .map((marker) => marker.trim())
        .filter(Boolean),
    openIfNamedBy(error) {
      element.open ||= /\b(separator|decimal|encoding|missing)\b/.test(error.message);
    },
  };
}
