// A model's snapshots, to restore or remove.

import { get, modelPath, remove } from "../api.js";
import { button } from "../controls.js";
import { confirmLoss } from "../dialogs.js";
import { h, keyed, redraw } from "../dom.js";
import { bytes, counted, moment, sentence } from "../format.js";
import { badge, card, placeholder } from "../panels.js";
import { poll } from "../poll.js";
import { queueCommand } from "./commands.js";

export function snapshotsCard(signal, name, onRestore, onChange) {
  const [list, remark] = [h("ul.snapshots"), h("div")];
  const showItems = keyed(list, item, ({ id }) => id);
  let snapshots = [];

  async function restore({ id, samples, undone }) {
    const loss = [
      undone && "This snapshot is from a history that was undone, and holds whatever made you undo it. ",
      `The model goes back to what it knew at ${counted(samples, "sample")}. `,
      "What it has learned since is lost, unless a snapshot holds it.",
    ];
    if (!(await confirmLoss("Restore this snapshot?", loss, "Restore snapshot"))) return;
    await queueCommand(name, "/restore", { snapshot: id }, { noun: "restore", done: "Snapshot restored" });
    onRestore();
    refresh();
  }

  async function discard({ id, samples }) {
    const loss = `The model can no longer go back to its state at ${counted(samples, "sample")}.`;
    if (!(await confirmLoss("Remove this snapshot?", loss, "Remove snapshot"))) return;
    await remove(modelPath(name, `/snapshots/${encodeURIComponent(id)}`));
    refresh();
  }

  function item(snapshot) {
    const facts = [moment(snapshot.created), bytes(snapshot.bytes), snapshot.automatic && "automatic", snapshot.note];
    const [title, tag] = [h("strong", `At ${counted(snapshot.samples, "sample")}`), h("span")];
    return {
      element: h(
        "li",
        h("div", h("div", title, " ", tag), h("small", facts.filter(Boolean).join(" · "))),
        button("Restore", () => restore(snapshot)),
        button("Remove", () => discard(snapshot), { kind: "quiet", glyph: "trash", iconOnly: true }),
      ),
      update(latest) {
        snapshot = latest;
        redraw(tag, latest.undone, (undone) => undone && badge("Undone", "warn"));
      },
    };
  }

  async function read() {
    const before = JSON.stringify(snapshots);
    ({ snapshots } = await get(modelPath(name, "/snapshots"), { signal }));
    showItems(snapshots.toReversed());
    redraw(
      remark,
      !snapshots.length,
      (none) => none && placeholder("None yet. Take one before a change that you may want to undo."),
    );
    if (JSON.stringify(snapshots) !== before) onChange();
  }

  const refresh = poll(signal, read, (error) => redraw(remark, sentence(error.message), placeholder));
  return {
    element: card("Snapshots", { hint: "Earlier states to go back to" }, remark, list),
    refresh,
    all: () => snapshots,
  };
}
