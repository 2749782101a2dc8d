// The input that opens the browser's file dialog.

import { h } from "../dom.js";

export function fileInput(onFile, attributes) {
  const input = h("input.unseen", {
    type: "file",
    accept: ".csv,.tsv,.txt,.data,.dat,.xlsx,.json,.jsonl,.ndjson,.parquet,.gz,text/csv",
    // Otherwise choosing the same file again would be no change.
    onclick: () => (input.value = ""),
    onchange: () => input.files.length && onFile(input.files[0]),
    ...attributes,
  });
  return input;
}
