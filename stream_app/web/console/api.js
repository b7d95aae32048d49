// Calls the JSON API. The token travels in a header and never in a cookie, so no other site can use it.

import { noteServerTime } from "./time.js";

const TOKEN = "turnwatch.token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export class Problem extends Error {
  constructor(status, code, detail) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

async function call(path, options) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers, credentials: "omit" });
  } catch {
    options.signal?.throwIfAborted();
    throw new Problem(
      0,
      "unreachable",
      "The server does not answer. Check that it is running, and your connection.",
    );
  }
  noteServerTime(response.headers.get("Date"));
  if (response.status === 204) return null;
  const body = await response.json().catch(() => null);
  options.signal?.throwIfAborted();
  if (response.status === 200 && body) return body;
  if (response.status === 202)
    throw new Problem(
      202,
      "undecided",
      "The server has taken it, but not decided yet. Do not send it again: this page will show the result.",
    );
  const problem = new Problem(
    response.status,
    body?.code,
    body?.detail ?? `The server answered ${response.status}.`,
  );
  if (response.status === 401) dispatchEvent(new CustomEvent("signedout", { detail: problem.message }));
  throw problem;
}

export const get = (path, params = {}, signal = undefined) => call(path + query(params), { signal });

export const post = (path, body, signal = undefined) =>
  call(path, { method: "POST", body: JSON.stringify(body), signal });
