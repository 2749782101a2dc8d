// The step where the user picks the target and checks the types.

import { button, checkbox, commandToCopy, field, form, select, setEnabled } from "../controls.js";
import { fill, h } from "../dom.js";
import { bytes, counted } from "../format.js";
import { card, notice, placeholder } from "../panels.js";
import { newestOnly } from "../poll.js";
import { columnTable } from "./columns.js";
import { fileFailure } from "./faults.js";
import { inspect, learn, learnCommand } from "./transfer.js";

const TASKS = { binary: "One of two classes", multiclass: "One of many classes", regression: "A number" };
const CSV_OPTIONS = {
  separator: [
    "Separator",
    [
      ["", "Find out"],
      [",", "Comma"],
      [";", "Semicolon"],
      ["\t", "Tab"],
      ["|", "Bar"],
    ],
  ],
  decimal: [
    "Decimal mark",
    [
      ["", "Find out"],
      [".", "Point"],
      [",", "Comma"],
    ],
  ],
  encoding: [
    "Encoding",
    [
      ["", "UTF-8"],
      ["cp1252", "Windows-1252"],
      ["utf-16", "UTF-16"],
    ],
  ],
};

const nameFor = (file) =>
  file.name
    .replace(/\.[^.]*$/, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[.-]+|-$/g, "")
    .slice(0, 128) || "model";

function remarks({ task, classes, missing, sorted_by_label: sorted }) {
  return [
    task === "binary" && classes && `“${classes[1]}” is the positive class, and “${classes[0]}” the negative one.`,
    missing.length > 0 && `Taken as missing: ${missing.join(", ")}`,
    sorted && "The file is sorted by label, so its rows are shuffled.",
  ].map((text) => text && h("li", text));
}

export function reviewStep(signal, file, { onCancel, onQueued }) {
  const name = h("input", {
    value: nameFor(file),
    required: true,
    pattern: "\\w[\\w.\\-]{0,127}",
    title: "Letters, digits, and _ . -",
    oninput: showEnding,
  });
  const [target, task] = [select([], "", { onchange: read }), select([], "", { onchange: showEnding })];
  const skipBadRows = h("input", { type: "checkbox", onchange: showEnding });
  const formats = Object.entries(CSV_OPTIONS).map(([option, [label, choices]]) => {
    const picker = select(choices, "", { onchange: () => read({ keepTarget: option === "decimal" }) });
    return { option, picker, element: field(label, picker) };
  });
  const markers = h("input", { placeholder: "unknown, -999", oninput: showEnding });
  const formatFields = [...formats.map(({ element }) => element), field("More values that mean missing", markers)];
  const format = h("details", h("summary", "CSV format"), h("div.fields", formatFields));
  const submit = h("button.button.primary", "Learn");
  const [size, columns, notes, verdict, ending] = [h("span"), h("div"), h("ul.remarks"), h("div"), h("div")];
  const nextSignal = newestOnly(signal);
  // Types that the user chose survive a change of target.
  const overrides = new Map();
  let inspection;

  const csvOptions = () => Object.fromEntries(formats.map(({ option, picker }) => [option, picker.value]));
  const types = () =>
    new Map(
      inspection.columns
        .filter((column) => column.name !== inspection.target)
        .map((column) => [column.name, overrides.get(column.name) ?? column.type ?? ""]),
    );
  const choices = () => ({
    name: name.value,
    task: task.value,
    types: types(),
    csvOptions: csvOptions(),
    markers: markers.value
      .split(",")
      .map((marker) => marker.trim())
      .filter(Boolean),
    skipBadRows: skipBadRows.checked,
  });

  async function read({ keepTarget = true } = {}) {
    const signal = nextSignal();
    inspection = null;
    setEnabled(submit, false);
    fill(verdict);
    fill(notes);
    try {
      inspection = await inspect(file, { ...csvOptions(), target: keepTarget ? target.value : null }, signal);
      showInspection();
    } catch (error) {
      if (signal.aborted) return;
      fill(columns, placeholder("No columns to show."));
      showFailure(error);
    }
    showEnding();
  }

  function showInspection() {
    const tasks = Object.keys(TASKS).filter((kind) => kind !== "binary" || inspection.task === "binary");
    const option = (chosen, value, label = value) => h("option", { value, selected: value === chosen }, label);
    fill(
      target,
      inspection.columns.map((column) => option(inspection.target, column.name)),
    );
    fill(
      task,
      tasks.map((kind) => option(inspection.task, kind, TASKS[kind])),
    );
    const rows = inspection.tooLarge ? [] : [counted(inspection.rows, "row")];
    size.textContent = [...rows, counted(inspection.columns.length, "column"), bytes(file.size)].join(" · ");
    fill(
      columns,
      columnTable(inspection, types(), (column, type) => showEnding(overrides.set(column, type))),
    );
    fill(notes, remarks(inspection));
    setEnabled(submit, true);
  }

  function showFailure(error) {
    format.open ||= /\b(separator|decimal|encoding|missing)\b/.test(error.message);
    const advice = error.status === 413 && h("p.muted", h("code", "tricklefit learn"), " sends a file in pieces.");
    fill(verdict, fileFailure(error), advice);
  }

  function showEnding() {
    submit.hidden = Boolean(inspection?.tooLarge);
    const why = "This file is too large to send at once. This command sends it in pieces, with your choices:";
    fill(ending, submit.hidden && [notice("warn", why), commandToCopy(learnCommand(file, inspection, choices()))]);
  }

  async function send() {
    if (submit.ariaDisabled || submit.hidden) return;
    if (![...types().values()].some(Boolean)) return showFailure(new Error("give at least one column a type"));
    setEnabled(submit, false);
    fill(verdict, h("progress", { "aria-label": "Sending the file" }));
    try {
      const [model, receipt] = await learn(file, inspection, choices());
      if (!signal.aborted) onQueued(model, receipt);
    } catch (error) {
      showFailure(error);
      setEnabled(submit, inspection);
    }
  }

  fill(columns, placeholder("Reading the file…"));
  read();
  const settings = form(
    send,
    field("Target", target),
    field("It predicts", task),
    field("Model name", name),
    checkbox("Leave out rows with faults", skipBadRows),
    format,
    notes,
    verdict,
    ending,
    h("div.actions", submit, button("Another file", onCancel)),
  );
  return h("div.sidebar-layout", card("New model", {}, settings), card(file.name, { hint: size }, columns));
}
