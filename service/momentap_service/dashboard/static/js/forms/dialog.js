// A modal form. The browser's <dialog> traps the focus, closes on Escape and gives the focus back.

import { alertBox, attempt, button, fill, h } from "../dom.js";

/**
 * Show `content` until `submit` succeeds or the visitor cancels; a failure's text stays in the dialog.
 * A `required` dialog cannot be cancelled. Resolves when it has closed.
 */
export function openDialog({ title, content, action, submit, complaint, danger = false, required = false }) {
  const alert = alertBox();
  const confirm = action && h(danger ? "button.danger" : "button.primary", {}, action);
  const cancel = !required && button("", action ? "Cancel" : "Close", () => dialog.close());
  let done = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    confirm.ariaDisabled = "true"; // Unlike `disabled`, this keeps the focus.
    done = await attempt(alert, submit);
    confirm.ariaDisabled = null;
    if (done) dialog.close();
  }

  const form = h("form", { onsubmit }, h("h2", {}, title), content, h("footer", {}, alert, cancel, confirm));
  const dialog = document.body.appendChild(h("dialog", { "aria-label": title }, form));
  fill(alert, complaint);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (required && !done) return dialog.showModal();
      dialog.remove();
      resolve();
    });
  });
}
