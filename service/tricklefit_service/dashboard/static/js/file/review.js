// The step where the user picks the target and checks the types.

import { button, checkbox, commandToCopy, field, form, select, setEnabled } from "../controls.js";
import { fill, h } from "../dom.js";
import { bytes, counted, sentence } from "../format.js";
import { card, notice, placeholder } from "../panels.js";
import { newestOnly } from "../poll.js";
import { columnTable } from "./columns.js";
import { dialectFields, layoutInWords } from "./dialect.js";
import { fileFailure } from "./faults.js";
import { fileInput } from "./picker.js";
import { FileChanged } from "./reading.js";
import { bestShuffled, inspect, learn, learnCommand } from "./transfer.js";

const TASKS = { binary: "One of two classes", multiclass: "One of many classes", regression: "A number" };

const nameFor = (file) =>
  file.name
    .replace(/\.[^.]*(\.gz)?$/i, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[.-]+|-$/g, "")
    .slice(0, 128) || "model";

function remarks({ layout, task, classes, missing, sorted_by_label: sorted, ordered_by: order }, { time, per }) {
  return [
    layout && layoutInWords(layout),
    task === "multiclass" && classes && `These classes only: ${classes.join(", ")}`,
    task === "binary" && classes && `“${classes[1]}” is the positive class, and “${classes[0]}” the negative one.`,
    missing.length > 0 && `Taken as missing: ${missing.join(", ")}`,
    time && `“${time}” says when each row happened, so the model forecasts from earlier labels.`,
    per && `Each “${per}” has a series of its own.`,
    !time && sorted && "The file's order is tied to its labels, so it is best shuffled.",
    !time && order && `The file is in order of “${order}”, so its order is best kept.`,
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
  const targetList = select([], "", { onchange: () => chooseTarget(targetList.value) });
  // Stands in when the file cannot be read with its last column as the target, so that no columns are known.
  const targetName = h("input", { placeholder: "The column's name", onchange: () => chooseTarget(targetName.value) });
  const target = h("div", field("Target", targetList));
  const task = select([], "", { onchange: () => choose({ task: task.value }) });
  const skipBadRows = h("input", { type: "checkbox", onchange: showEnding });
  const shuffle = h("input", { type: "checkbox", onchange: () => choose({ shuffle: shuffle.checked }) });
  const dialect = dialectFields(read, showEnding);
  const chooser = fileInput(replaceFile, { hidden: true });
  const submit = h("button.button.primary", "Learn");
  const [size, columns, notes, verdict, ending] = [h("span"), h("div"), h("ul.remarks"), h("div"), h("div")];
  const title = h("span");
  const nextSignal = newestOnly(signal);
  // Types that the user chose survive a change of target.
  const overrides = new Map();
  // The target, task and shuffle that the user chose. They survive another reading of the file.
  let chosen = {};
  let inspection;

  const types = () =>
    new Map(
      inspection.columns
        .filter((column) => column.name !== inspection.target)
        .map((column) => [column.name, overrides.get(column.name) ?? column.type ?? ""]),
    );
  // A shuffle or another type refuses what was proposed.
  function roles() {
    const time = !shuffle.checked && types().get(inspection.time) === "datetime" ? inspection.time : undefined;
    return { time, per: time && types().get(inspection.per) === "category" ? inspection.per : undefined };
  }
  const choices = () => ({
    name: name.value,
    task: task.value,
    types: types(),
    csvOptions: dialect.options(),
    markers: dialect.markers(),
    skipBadRows: skipBadRows.checked,
    shuffle: shuffle.checked,
    ...roles(),
  });

  function choose(change) {
    chosen = { ...chosen, ...change };
    showEnding();
  }

  function chooseTarget(column) {
    chosen = { target: column };
    read();
  }

  function replaceFile(mended) {
    file = mended;
    read();
  }

  /** Another separator or header can rename the columns, and then the service's own target has to do. */
  async function inspectWithTarget(signal) {
    const options = dialect.options();
    try {
      return await inspect(file, { ...options, target: chosen.target }, signal);
    } catch (error) {
      if (!chosen.target || !targetList.length || error.status !== 422) throw error;
      const other = await inspect(file, options, signal);
      if (other.columns.some((column) => column.name === chosen.target)) throw error;
      return other;
    }
  }

  async function read() {
    const signal = nextSignal();
    inspection = null;
    setEnabled(submit, false);
    fill(verdict);
    fill(notes);
    title.textContent = file.name;
    try {
      inspection = await inspectWithTarget(signal);
      showInspection();
    } catch (error) {
      if (signal.aborted) return;
      fill(columns, placeholder("No columns to show."));
      if (!targetList.length && !targetName.isConnected) fill(target, field("Target", targetName));
      showFailure(error);
    }
    showEnding();
  }

  function showInspection() {
    const tasks = Object.keys(TASKS).filter((kind) => kind !== "binary" || inspection.task === "binary");
    const option = (current, value, label = value) => h("option", { value, selected: value === current }, label);
    const names = inspection.columns.map((column) => option(inspection.target, column.name));
    fill(targetList, names);
    fill(
      task,
      tasks.map((kind) => option(tasks.includes(chosen.task) ? chosen.task : inspection.task, kind, TASKS[kind])),
    );
    if (!targetList.isConnected) fill(target, field("Target", targetList));
    const rows = inspection.tooLarge ? [] : [counted(inspection.rows, "row")];
    size.textContent = [...rows, counted(inspection.columns.length, "column"), bytes(file.size)].join(" · ");
    fill(columns, columnTable(inspection, types(), override));
    shuffle.checked = chosen.shuffle ?? bestShuffled(inspection);
    dialect.showFound(inspection.layout);
    const isLost = Boolean(chosen.target) && !inspection.columns.some((column) => column.name === chosen.target);
    fill(verdict, isLost && notice("warn", `Read like this, the file has no column “${chosen.target}”.`));
    setEnabled(submit, true);
  }

  function override(column, type) {
    overrides.set(column, type);
    showEnding();
  }

  function showFailure(error) {
    dialect.openIfNamedBy(error);
    const mayBeMended = error instanceof FileChanged || Boolean(error.problem?.line);
    const again =
      mayBeMended &&
      h(
        "div.actions",
        button("Choose the mended file", () => chooser.click()),
      );
    const advice = error.status === 413 && h("p.muted", h("code", "tricklefit learn"), " sends a file in pieces.");
    fill(verdict, fileFailure(error), advice, again);
  }

  function showEnding() {
    if (inspection) fill(notes, remarks(inspection, roles()));
    submit.hidden = Boolean(inspection?.tooLarge);
    if (!submit.hidden) return fill(ending);
    const why = `${sentence(inspection.tooLarge).replace(/\.?$/, ".")} This command sends it in pieces, with your choices:`;
    fill(ending, notice("warn", why), commandToCopy(learnCommand(file, inspection, choices())));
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
    target,
    field("It predicts", task),
    field("Model name", name),
    checkbox("Shuffle the rows", shuffle),
    checkbox("Leave out rows with faults", skipBadRows),
    dialect.element,
    notes,
    verdict,
    ending,
    chooser,
    h("div.actions", submit, button("Another file", onCancel)),
  );
  return h("div.sidebar-layout", card("New model", {}, settings), card(title, { hint: size }, columns));
}
