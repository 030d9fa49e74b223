// Every call to the server.

import { queryString } from "./routes.js";

export class NeedsKey extends Error {}

export const UNREACHABLE = "The server cannot be reached. Check that it is running.";

// Relative, so that the page also works under a proxy's path.
export const address = (path, query) => `api/v1/${path}${queryString(query)}`;

export function refusal(status, body) {
  const message = body?.error?.message ?? `The server answered ${status}.`;
  return status === 401
    ? new NeedsKey("Your session has ended. Reload the page to sign in.")
    : new Error(message);
}

const unreachable = () => Promise.reject(new Error(UNREACHABLE));

async function accepted(url, options) {
  const response = await fetch(url, options).catch(unreachable);
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
  return response;
}

async function call(method, path, { query, json, signal, headers = {} } = {}) {
  if (json) headers["Content-Type"] = "application/json";
  const body = json && JSON.stringify(json);
  const response = await accepted(address(path, query), { method, headers, signal, body });
  // A body can break off after its status has come, as when the view is left.
  return response.status === 204 ? null : response.json().catch(unreachable);
}

const get = (path, query, signal) => call("GET", path, { query, signal });

export const getIdentity = (signal) => get("session", {}, signal);
export const openSession = (key) => call("POST", "session", { headers: { Authorization: `Bearer ${key}` } });
export const closeSession = () => call("DELETE", "session");

export const getJobs = (limit, signal) => get("jobs", { limit }, signal);
export const getJob = (id, signal) => get(`jobs/${id}`, {}, signal);
export const getCauses = (id, signal) => get(`jobs/${id}/errors`, {}, signal);
export const getFiles = (id, query, signal) => get(`jobs/${id}/files`, query, signal);
export const retry = (id, code) => call("POST", `jobs/${id}/retry`, { query: { code } });
export const cancel = (id) => call("POST", `jobs/${id}/cancel`);

export async function getItem(id, page, signal) {
  const { row, ...rest } = await get(`items/${id}/review`, { page }, signal);
  return { ...row, ...rest };
}

export const pictureAddress = (id, page, side) => address(`items/${id}/picture`, { page, side });
export const mediaAddress = (id) => address(`items/${id}/recording`);

/** Null for a file that cannot have one. */
export function thumbnailAddress({ item, source, kind, thumbnail, page }) {
  if (thumbnail && !(page > 1)) return address(thumbnail);
  return kind === "image" || kind === "video" || /\.pdf$/i.test(source)
    ? pictureAddress(item, page, 256)
    : null;
}

export const getHits = (query, signal) => get("search", query, signal);

/** The events of an answer. Aborting `signal` hangs up, which stops the model. */
export async function* askQuestion(asked, files, signal) {
  const body = new FormData();
  body.append("ask", JSON.stringify(asked));
  for (const file of files) body.append("files", file, file.name);
  const response = await accepted(address("ask"), { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error("The answer broke off. Ask again.");
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      const event = JSON.parse(line.slice("data: ".length));
      yield event;
      if (event.event === "done" || event.event === "error") return;
    }
  }
}

export const getEntities = (query, signal) => get("entities", query, signal);
export const getDuplicates = (signal) => get("duplicates", {}, signal);
export const getNamedFiles = (sources, signal) => call("POST", "files", { json: { sources }, signal });
export const getDifferences = (one, other, page, signal) =>
  get(`items/${one}/differences/${other}`, { page }, signal);
export const refuseDuplicate = async (one, other) =>
  (await call("POST", `items/${one}/not-a-duplicate-of/${other}`)).jobs;

export const getCorrections = (before, signal) => get("corrections", { before }, signal);
export const correct = (id, place, text) =>
  call("POST", `items/${id}/corrections`, { json: { ...place, text } });
export const withdrawCorrection = (id) => call("DELETE", `corrections/${id}`);
export const trainingPairsAddress = address("training-pairs");
