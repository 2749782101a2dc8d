// Commands that take their turn in the model's queue.

import { get, modelPath, post } from "../api.js";
import { toast } from "../dialogs.js";
import { sentence } from "../format.js";

const WAIT_SECONDS = 3;

/** Waits a little, and tells whether the command is carried out or still queued. */
export async function queueCommand(name, route, json, { noun, done }) {
  const { position, warning } = await post(modelPath(name, route), { json });
  if (warning) return toast(`The ${noun} is queued. ${sentence(warning)}`, "warn");
  const query = { min_position: position, timeout: WAIT_SECONDS };
  const isApplied = await get(modelPath(name), { query }).then(Boolean, () => false);
  toast(isApplied ? done : `The ${noun} is queued behind the backlog`);
}
