// Asks for an API key when the service wants one.

import { get, storeKey, storedKey } from "./api.js";
import { field, form } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { failure, notice } from "./panels.js";

let dialog;

export function askForKey(onAccepted) {
  if (dialog?.open) return;
  const input = h("input", { type: "password", required: true, autocomplete: "off", autofocus: true });
  const verdict = h("div", storedKey() && notice("warn", "The key that you gave is no longer accepted."));

  async function check() {
    const key = input.value.trim();
    try {
      if (/[^ -~]/.test(key)) throw new Error("a key has only ASCII characters");
      await get("v1/access", { key });
    } catch (error) {
      fill(verdict, failure(error));
      return input.select();
    }
    storeKey(key);
    dialog.close();
    onAccepted();
  }

  dialog = openDialog(
    "This service needs a key",
    h(
      "p",
      "Enter the value of ",
      h("code", "TRICKLEFIT_API_KEY"),
      ", or a key made with it. It is kept in this tab only.",
    ),
    form(check, field("API key", input), verdict, h("div.actions", h("button.button.primary", "Continue"))),
  );
  // Nothing works without a key, so there is nothing to go back to.
  dialog.addEventListener("cancel", (event) => event.preventDefault());
}
