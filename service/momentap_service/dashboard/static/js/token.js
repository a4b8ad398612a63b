// The service's token. It lasts as long as the tab, and is never put in an address or a cookie.

import { h } from "./dom.js";
import { openDialog } from "./forms/dialog.js";
import { recall, remember } from "./storage.js";

let token = recall("sessionStorage", "momentap-token");
let asking = null;

export const savedToken = () => token;

/** Resolves once a token has been typed. Calls that are refused together share one question. */
export function askForToken(complaint) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  asking ??= openDialog({
    title: "This service needs a token",
    content: h("label.field", {}, h("span", {}, "Token"), input, h("small", {}, "The server's MOMENTAP_TOKEN.")),
    complaint,
    action: "Sign in",
    required: true,
    submit() {
      token = input.value.trim();
      remember("sessionStorage", "momentap-token", token);
    },
  }).then(() => (asking = null));
  return asking;
}
