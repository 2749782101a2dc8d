// A model's snapshots, to restore or remove.

import { get, modelPath, post, remove } from "../api.js";
import { button } from "../controls.js";
import { confirmLoss, toast } from "../dialogs.js";
import { h, redraw } from "../dom.js";
import { bytes, counted, moment, sentence } from "../format.js";
import { card, placeholder } from "../panels.js";
import { poll } from "../poll.js";

const RESTORE_WAIT_SECONDS = 3;

export function snapshotsCard(signal, name, onRestore, onChange) {
  const content = h("div");
  let snapshots = [];

  async function restore({ id, samples }) {
    const loss =
      `The model goes back to what it knew at ${counted(samples, "sample")}. ` +
      "What it has learned since is lost, unless a snapshot holds it.";
    if (!(await confirmLoss("Restore this snapshot?", loss, "Restore snapshot"))) return;
    const { position, warning } = await post(modelPath(name, "/restore"), { json: { snapshot: id } });
    if (warning) return toast(`The restore is queued. ${sentence(warning)}`, "warn");
    const query = { min_position: position, timeout: RESTORE_WAIT_SECONDS };
    const isApplied = await get(modelPath(name), { query }).then(Boolean, () => false);
    toast(isApplied ? "Snapshot restored" : "The restore is queued behind the backlog");
    onRestore();
  }

  async function discard({ id, samples }) {
    const loss = `The model can no longer go back to its state at ${counted(samples, "sample")}.`;
    if (!(await confirmLoss("Remove this snapshot?", loss, "Remove snapshot"))) return;
    await remove(modelPath(name, `/snapshots/${encodeURIComponent(id)}`));
    refresh();
  }

  function item(snapshot) {
    const facts = [moment(snapshot.created), bytes(snapshot.bytes), snapshot.automatic && "automatic", snapshot.note];
    return h(
      "li",
      h("div", h("strong", `At ${counted(snapshot.samples, "sample")}`), h("small", facts.filter(Boolean).join(" · "))),
      button("Restore", () => restore(snapshot)),
      button("Remove", () => discard(snapshot), { kind: "quiet", glyph: "trash", iconOnly: true }),
    );
  }

  async function read() {
    ({ snapshots } = await get(modelPath(name, "/snapshots"), { signal }));
    redraw(content, snapshots, () => {
      onChange();
      if (!snapshots.length) return placeholder("None yet. Take one before a change that you may want to undo.");
      return h("ul.snapshots", snapshots.toReversed().map(item));
    });
  }

  const refresh = poll(signal, read, (error) => redraw(content, sentence(error.message), placeholder));
  return {
    element: card("Snapshots", { hint: "Earlier states to go back to" }, content),
    refresh,
    all: () => snapshots,
  };
}
