// What the file view asks of the service. The page never parses a file itself.

import { ApiError, modelPath, post } from "../api.js";
import { tricklefit } from "../shell.js";
import { bytesOf, canCut, firstRows } from "./reading.js";
import { createModel, keepModel, settleUpload } from "./unfinished.js";

// The service's default limit on a body.
const LARGEST_BYTES = 64 << 20;
// The second passes nginx's default limit of 1 MiB.
const HEAD_BYTES = [4 << 20, 1 << 19];

/** Of a file that is too large to send, only the start is inspected, and `tooLarge` says what refused it. */
export async function inspect(file, query, signal) {
  const heads = canCut(file) ? HEAD_BYTES.filter((size) => size < file.size) : [];
  let refusal = null;
  for (const size of [file.size, ...heads]) {
    try {
      if (size > LARGEST_BYTES) throw new ApiError({ status: 413, detail: "this file is too large to send at once" });
      const csv = await (refusal ? firstRows(file, size) : bytesOf(file));
      return { ...(await post("v1/inspect", { query, csv, signal })), tooLarge: refusal?.message };
    } catch (error) {
      if (error.status !== 413) throw error;
      refusal = error;
    }
  }
  throw refusal;
}

export const bestShuffled = (inspection) => inspection.sorted_by_label && !inspection.time;

/** Makes the model and queues the file, all or none. */
export async function learn(file, inspection, choices) {
  const { name, task, types, csvOptions, markers, skipBadRows, shuffle, time, per } = choices;
  const { target, classes, layout } = inspection;
  const features = Object.fromEntries([...types].filter(([, type]) => type));
  const missing = [...new Set([...inspection.missing, ...markers])];
  const spec = { name, task, features, missing, time, per, classes: task === inspection.task ? classes : undefined };
  const csv = await bytesOf(file);
  const model = await createModel(spec);
  const query = {
    ...csvOptions,
    // As the user saw them.
    separator: layout?.separator,
    header: layout?.header,
    sheet: layout?.sheet,
    target,
    shuffle,
    sort: Boolean(time),
    on_error: skipBadRows ? "skip" : null,
  };
  let receipt;
  try {
    receipt = await post(modelPath(name, "/samples"), { query, csv });
    const cause = receipt.errors?.[0].detail ?? "none has a label";
    if (!receipt.accepted) throw new ApiError({ status: 422, detail: `no row could be learned: ${cause}` });
  } catch (error) {
    receipt = await settleUpload(model);
    if (error.status === 0) error.message = "The upload was cut off. Press Learn to send the file again.";
    if (!receipt || !error.isOutage) throw error;
  }
  keepModel();
  return [model, receipt];
}

/** The same job for the command line, which sends a file of any size in pieces and can resume. */
export function learnCommand(file, inspection, { name, task, types, csvOptions, markers, skipBadRows, shuffle }) {
  const changed = inspection.columns.filter((column) => (column.type ?? "") !== (types.get(column.name) ?? ""));
  const options = [
    task !== inspection.task && ["--task", task],
    changed.map(({ name }) => (types.get(name) ? ["--type", `${name}=${types.get(name)}`] : ["--ignore", name])),
    Object.entries(csvOptions).map(([option, value]) => value && [`--${option.replace("_", "-")}`, value]),
    markers.map((marker) => ["--missing", marker]),
    // Only the start of the file was inspected, so unless the user chose, the command judges its order.
    shuffle !== bestShuffled(inspection) && (shuffle ? "--shuffle" : "--keep-order"),
    skipBadRows && ["--on-error", "skip"],
  ];
  return tricklefit("learn", name, file.name, "--target", inspection.target, ...options.flat(2).filter(Boolean));
}
