// A modal form. The browser's <dialog> traps the focus, closes on Escape and gives the focus back.

import { alertBox, button, enable, fill, h } from "../dom.js";
import { submitForm } from "./faults.js";

const SENT = "Waiting for the service. This has been sent, and cannot be called back.";

/**
 * Show `content` until `submit` succeeds or the visitor cancels; a failure's text stays in the dialog.
 * A `required` dialog cannot be cancelled, and nor can one that has been sent. Resolves when it has closed.
 */
export function openDialog({ title, content, action, submit, complaint, danger = false, required = false }) {
  const [alert, waiting] = [alertBox(), h("span.note.waiting", { role: "status" })];
  const confirm = action && h(danger ? "button.danger" : "button.primary", {}, action);
  const cancel = !required && button("", action ? "Cancel" : "Close", () => dialog.close());
  let [busy, done] = [false, false];
  const mustStay = () => busy || (required && !done);

  function setBusy(value) {
    busy = value;
    for (const one of [confirm, cancel].filter(Boolean)) enable(one, !busy);
    fill(waiting, busy && SENT);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    done = await submitForm(form, alert, submit);
    setBusy(false);
    if (done) dialog.close();
  }

  const footer = h("footer", {}, alert, waiting, cancel, confirm);
  const form = h("form", { onsubmit }, h("h2", {}, title), content, footer);
  const oncancel = (event) => mustStay() && event.preventDefault();
  const dialog = document.body.appendChild(h("dialog", { "aria-label": title, oncancel }, form));
  fill(alert, complaint);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (mustStay()) return dialog.showModal(); // A browser lets a second Escape through.
      dialog.remove();
      resolve();
    });
  });
}
