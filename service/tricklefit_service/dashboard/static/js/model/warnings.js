// What is wrong with a model, or about to change it.

import { may } from "../access.js";
import { button } from "../controls.js";
import { confirmLoss } from "../dialogs.js";
import { h, keyed } from "../dom.js";
import { bytes, count, counted, sentence } from "../format.js";
import { notice } from "../panels.js";
import { queueCommand } from "./commands.js";

function waitingRestore({ restore_at: at, position }) {
  const ahead = at - position > 1 ? `, behind ${counted(at - position - 1, "entry", "entries")}` : "";
  return (
    at > position &&
    `A restore or reset waits in the queue${ahead}. Until its turn, the model stays on its present course.`
  );
}

function warningsOf(info) {
  const { state, warning, full, skipped, features_dropped: dropped } = info;
  const reasons = Object.entries(info.skip_reasons).map(([reason, amount]) => `${reason} (${count(amount)})`);
  const limit = `The model has reached its size limit of ${bytes(info.max_state_bytes)}`;
  return [
    state !== "damaged" && warning && `${sentence(warning)}.`,
    waitingRestore(info),
    full && `${limit}, so new words and categories are passed over until stale ones make room.`,
    !full && dropped && `${limit}, and has dropped ${counted(dropped, "stale feature")} to make room.`,
    skipped && `${counted(skipped, "sample")} skipped: ${reasons.join(", ")}.`,
  ].filter(Boolean);
}

export function warningList(name, onChange) {
  const element = h("div");

  async function reset() {
    const loss = "It forgets all that it has learned, and the samples that wait in its queue are skipped.";
    if (!(await confirmLoss("Reset the model?", loss, "Reset model"))) return;
    await queueCommand(name, "/reset", undefined, { noun: "reset", done: "The model is reset" });
    onChange();
  }

  function item({ damage, text }) {
    if (!damage) return { element: notice("warn", text) };
    const remedy = may("admin") && h("div.actions", button("Reset", reset));
    return { element: notice("bad", `${sentence(damage)}. Restore a snapshot, or reset the model.`, remedy) };
  }

  const showItems = keyed(element, item, JSON.stringify);
  return {
    element,
    show(info) {
      const damage = info.state === "damaged" ? [{ damage: info.warning }] : [];
      showItems([...damage, ...warningsOf(info).map((text) => ({ text }))]);
    },
  };
}
