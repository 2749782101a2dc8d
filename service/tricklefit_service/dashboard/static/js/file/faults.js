// Faults in a file, each with its line and column.

import { h } from "../dom.js";
import { NONE, sentence } from "../format.js";
import { notice, table } from "../panels.js";
import { inPageWords } from "./dialect.js";

// The service leads a message with its place, which is shown apart here.
const PLACE = /^(?:(?:row|line) \d+(?:, |: ))+(?:field (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.{60}\.\.\.): )?/;

const reason = ({ detail, line }) => sentence(inPageWords(line ? detail.replace(PLACE, "") : detail));

export function fileFailure(error) {
  const { line, field } = error.problem ?? {};
  const place = line && [h("strong", `Line ${line}`, field && `, column “${field}”`), ": "];
  return notice("bad", place, reason({ detail: error.message, line }));
}

export function faultTable(faults) {
  const row = (fault) =>
    h("tr", h("td.number", String(fault.line ?? NONE)), h("td.wrap", fault.field ?? NONE), h("td.wrap", reason(fault)));
  return table("Rows left out", [["Line", "number"], ["Column"], ["Fault"]], h("tbody", faults.map(row)));
}
