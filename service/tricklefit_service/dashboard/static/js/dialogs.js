// What appears over the page: dialogs and passing messages.

import { h } from "./dom.js";

const TOAST_MS = { good: 4000, warn: 9000, bad: 9000 };

export function toast(text, tone = "good") {
  const element = h(`div.toast.${tone}`, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS[tone]);
}

export function openDialog(title, ...content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolves to whether the user went ahead. The focus starts on Cancel, so a stray Enter loses nothing. */
export function confirmLoss(title, consequence, verb) {
  const dialog = openDialog(
    title,
    h("p", consequence),
    h(
      "div.actions",
      h("button.button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
      h("button.button.destructive", { onclick: () => dialog.close("yes") }, verb),
    ),
  );
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}
