// The service's HTTP calls. Addresses are relative to the page, so a proxy may put the service under a path.

import { askForToken, savedToken } from "./token.js";

const NAME = /^\w[\w.-]*$/;
const PATIENCE_MS = { read: 20_000, change: 120_000 }; // A new kind of filter is compiled before the answer.

export const serviceUrl = new URL(".", location.href).href;

/** A call that failed. `code` is the service's, or `unreachable`. */
export class Problem extends Error {
  constructor({ code, detail, retryable = false }) {
    super(detail);
    Object.assign(this, { code, retryable });
  }
}

export function filterPath(name, rest = "") {
  // Checked here too, because a slash or a pair of dots would address some other call.
  if (NAME.test(name)) return `v1/filters/${name}${rest}`;
  const detail = `“${name}” is not a name: use letters, digits, _, - and ., and do not start with . or -`;
  throw new Problem({ code: "invalid_name", detail });
}

/** Ask for the token now, if the service wants one and this tab has none. */
export async function signIn() {
  if (!savedToken() && (await get("static/access.json")).token) await askForToken();
}

/** Make a call and return its Response, or throw a Problem. A refused token is asked for again. */
export async function call(method, path, { query = {}, ...options } = {}) {
  const url = new URL(path, serviceUrl);
  url.search = new URLSearchParams(query);
  for (;;) {
    const token = savedToken();
    const response = await send(url, method, token, options);
    if (response.ok) return response;
    const problem = await problemIn(response);
    if (problem.code !== "unauthorized") throw problem;
    if (token === savedToken()) await askForToken(token && "The service did not accept that token.");
  }
}

export async function get(path, query, signal) {
  return (await call("GET", path, { query, signal })).json().catch(unreachable);
}

/** `body` is a Blob, or goes as JSON. */
async function send(url, method, token, { body, signal, keepalive }) {
  const isJson = body && !(body instanceof Blob);
  const headers = isJson ? { "Content-Type": "application/json" } : {};
  // A header is bytes, and the service expects the token's in UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const timeout = AbortSignal.timeout(PATIENCE_MS[method === "GET" ? "read" : "change"]);
  signal = AbortSignal.any(signal ? [signal, timeout] : [timeout]);
  const request = { method, headers, body: isJson ? JSON.stringify(body) : body, signal, keepalive, cache: "no-store" };
  return fetch(url, request).catch(method === "GET" ? unreachable : unanswered);
}

function unreachable() {
  throw new Problem({ code: "unreachable", detail: "The service does not answer.", retryable: true });
}

function unanswered() {
  const detail = "The service did not answer, so this may or may not have been done.";
  throw new Problem({ code: "unreachable", detail, retryable: true });
}

async function problemIn(response) {
  if (response.headers.get("Content-Type") === "application/problem+json") {
    return new Problem(await response.json().catch(unreachable));
  }
  const detail = `A proxy in front of the service answered ${response.status}.`;
  return new Problem({ code: "unreachable", detail, retryable: true });
}
