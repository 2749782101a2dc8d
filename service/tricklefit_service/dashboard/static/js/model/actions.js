// Pause, snapshot, export and delete.

import { download, modelPath, post, remove } from "../api.js";
import { button } from "../controls.js";
import { confirmLoss, toast } from "../dialogs.js";
import { h, redraw } from "../dom.js";
import { counted } from "../format.js";
import { icon } from "../icons.js";

// Long enough for the browser to have started saving.
const KEEP_DOWNLOAD_MS = 60_000;

export function modelActions(current, onChange, onSnapshot) {
  const { name, id } = current();
  const isPaused = () => current().state === "paused";

  async function togglePause() {
    await post(modelPath(name, isPaused() ? "/resume" : "/pause"));
    onChange();
  }

  async function takeSnapshot() {
    const snapshot = await post(modelPath(name, "/snapshots"));
    toast(`Snapshot taken at ${counted(snapshot.samples, "sample")}`);
    onSnapshot();
  }

  // A plain link could not carry the API key.
  async function exportModel() {
    const href = URL.createObjectURL(await download(modelPath(name, "/export")));
    h("a", { href, download: `${name}.npz` }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEEP_DOWNLOAD_MS);
  }

  async function deleteModel() {
    const { metrics, backlog } = current();
    // A fit teaches a model without counting its samples.
    const learned = metrics.samples ? `What it learned from ${counted(metrics.samples, "sample")}` : "The model";
    const queued = backlog ? `, the ${counted(backlog, "entry", "entries")} in its queue` : "";
    const loss = `${learned}${queued} and its snapshots are lost for good.`;
    if (!(await confirmLoss(`Delete “${name}”?`, loss, "Delete model"))) return;
    // With the id, a newer model that has taken the name meanwhile is left alone.
    await remove(modelPath(name), { query: { id } });
    location.hash = "#/";
    toast(`Deleted ${name}`);
  }

  const pause = button("Pause", togglePause);
  return {
    elements: [
      pause,
      button("Snapshot", takeSnapshot, { glyph: "snapshot" }),
      button("Export", exportModel, { glyph: "download" }),
      button("Delete", deleteModel, { glyph: "trash", kind: "danger" }),
    ],
    show: () => redraw(pause, isPaused(), (paused) => (paused ? [icon("play"), "Resume"] : [icon("pause"), "Pause"])),
  };
}
