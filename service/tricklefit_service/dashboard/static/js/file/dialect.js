// The fields for how a file is written, where the service cannot find that out.

import { field, select } from "../controls.js";
import { h } from "../dom.js";

const FIND_OUT = "Find out";
const SEPARATORS = { ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", blanks: "Blanks" };
const PICKED = {
  separator: { "": FIND_OUT, ...SEPARATORS },
  decimal: { "": FIND_OUT, ".": "Point", ",": "Comma" },
  date_order: { "": FIND_OUT, dmy: "Day first (dmy)", mdy: "Month first (mdy)", ymd: "Year first (ymd)" },
  encoding: { "": "UTF-8", cp1252: "Windows-1252", "utf-16": "UTF-16" },
};
const LABELS = {
  separator: "Separator",
  decimal: "Decimal mark",
  date_order: "Order in dates",
  encoding: "Encoding",
  header: "Header line (0: none)",
  sheet: "Sheet",
};
const MARKERS = "More values that mean missing";

/** The service names its options as they are in a request. */
export const inPageWords = (detail) =>
  detail
    .replace(/the option (\w+)/g, (_, option) => `“${LABELS[option] ?? "Target"}”`)
    .replace(/create the model with "missing": \[(".*")\]/, (_, value) => `add ${value} to “${MARKERS}”`);

export function layoutInWords({ format, separator, header, decimal, sheet, other_sheets: others }) {
  if (format === "json") return "Read as JSON records.";
  const parts = [
    sheet ? `Sheet: ${sheet}` : `Separator: ${(SEPARATORS[separator] ?? separator).toLowerCase()}`,
    others && `Other sheets: ${others.join(", ")}`,
    header ? `Header: line ${header}` : "No header, so the columns are numbered",
    decimal === "," && "Decimal commas",
  ];
  return `${parts.filter(Boolean).join(". ")}.`;
}

export function dialectFields(onchange, onMarkers) {
  const controls = Object.keys(LABELS).map((option) => {
    const kind = option === "header" ? { type: "number", min: 0 } : {};
    const control = PICKED[option]
      ? select(Object.entries(PICKED[option]), "", { onchange })
      : h("input", { ...kind, placeholder: FIND_OUT, onchange });
    return [option, control];
  });
  const markers = h("input", { placeholder: "unknown, -999", oninput: onMarkers });
  const fields = [...controls.map(([option, control]) => field(LABELS[option], control)), field(MARKERS, markers)];
  const element = h("details", h("summary", "File format"), h("div.fields", fields));
  return {
    element,
    /** Says in each field what the service found, for as long as it is left to find out. */
    showFound(layout = {}) {
      for (const [option, control] of controls.filter(([name, { value }]) => name !== "encoding" && !value)) {
        const found = PICKED[option]?.[layout[option]] ?? layout[option];
        const words = found === undefined ? FIND_OUT : `${found} (found)`;
        if (PICKED[option]) control.options[0].text = words;
        else control.placeholder = words;
      }
    },
    options: () => Object.fromEntries(controls.map(([option, control]) => [option, control.value])),
    // A comma between digits is a decimal comma.
    markers: () =>
      markers.value
        .split(/(?<!\d),|,(?!\d)/)
        .map((marker) => marker.trim())
        .filter(Boolean),
    openIfNamedBy(error) {
      element.open ||= /\b(separator|decimal|date_order|encoding|header|sheet|missing)\b/.test(error.message);
    },
  };
}
