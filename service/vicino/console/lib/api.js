// Calls to the public API. A request is plain data, so that the same one is sent and shown as a curl command.

import { state, update } from "./state.js";

const NEEDS_KEY = "The server needs a key.";
const READ_ONLY = "The key is read-only. Give the full one with “Change key”, at the top of the page.";
// These fault the request itself.
const FINAL_STATUSES = [400, 413, 422];
const FILE_END_BYTES = 65_536;

/** `isUnanswered` means that the request may have taken effect, and `isFinal` that sending it again is of no use. */
class RequestError extends Error {
  constructor(message, facts) {
    super(message);
    Object.assign(this, facts);
  }
}

/** A request on one dataset. `parts` may hold `query`, a JSON `body` or a `file`, and `saveAs` for a reply that is a file. */
export function onDataset(method, name, route = "", parts = {}) {
  return { method, path: `v1/datasets/${encodeURIComponent(name)}${route && "/"}${route}`, ...parts };
}

export function urlOf({ path, query = {} }) {
  const url = new URL(path, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  return url.href;
}

export function contentTypeOf({ body, file }) {
  return file ? "application/octet-stream" : body && "application/json";
}

// A JavaScript number would round a 64-bit id. The API takes the same digits as a string.
function keepLongIntegers(_name, value, context) {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context?.source) ? context.source : value;
}

const fileEnds = new WeakMap();

// Chromium refuses to read a file that has changed on disk. Firefox reads it up to its old size, which would cut its
// last row short. An edit that changes the size also shifts the bytes at that end, so those are compared.
async function checkUnchanged(file) {
  const end = await file.slice(-FILE_END_BYTES).arrayBuffer().then((bytes) => new Uint8Array(bytes).join(), () => null);
  if (!fileEnds.has(file)) fileEnds.set(file, end);
  if (end === null || end !== fileEnds.get(file)) {
    throw new RequestError("The file has changed since it was chosen. Choose it again.", { isFinal: true });
  }
}

/** The reply's JSON, or a file's summary with its `blob`, asked for with this key. A refusal throws the server's own account of it. */
export async function sendWith(key, request, signal) {
  const type = contentTypeOf(request);
  const headers = { ...(key && { authorization: `Bearer ${key}` }), ...(type && { "content-type": type }) };
  const body = request.file ?? JSON.stringify(request.body);
  if (request.file) await checkUnchanged(request.file);
  let response, text;
  try {
    response = await fetch(urlOf(request), { method: request.method, headers, body, signal });
    if (response.ok && request.saveAs) return { ...JSON.parse(response.headers.get("vicino-summary")), blob: await response.blob() };
    text = await response.text();
  } catch {
    throw new RequestError("The server cannot be reached.", { isUnanswered: true });
  }
  const { ok, status } = response;
  const reply = text && response.headers.get("content-type")?.includes("json") ? JSON.parse(text, keepLongIntegers) : null;
  if (ok) return reply;
  // An error with no account of itself is a proxy's, which cannot know what the server did.
  const facts = { status, isUnanswered: !reply?.detail && status >= 500, isFinal: FINAL_STATUSES.includes(status) };
  throw new RequestError(reply?.detail ?? `The request failed with status ${status}.`, facts);
}

/** As `sendWith`, with the page's key. What a refusal shows about that key goes into the state. */
export async function send(request, signal) {
  const { key, locked } = state;
  if (locked) throw new RequestError(NEEDS_KEY, { status: 401 });
  try {
    return await sendWith(key, request, signal);
  } catch (error) {
    if (error.status === 401) {
      error.message = NEEDS_KEY;
      if (key === state.key) update({ locked: true });
    } else if (error.status === 403 && key) {
      error.message = READ_ONLY;
      if (key === state.key) update({ readOnly: true });
    }
    throw error;
  }
}
