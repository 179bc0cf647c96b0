// Calls to the public API. A request is plain data, so that the same one is sent and shown as a curl command.

import { apiKey, askForKey } from "./key.js";

export const listDatasets = () => ({ method: "GET", path: "v1/datasets" });

/** A request on one dataset. `parts` may hold `query`, and a JSON `body` or a `file`. */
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

async function fetched(request, key, signal) {
  const type = contentTypeOf(request);
  const headers = { ...(key && { authorization: `Bearer ${key}` }), ...(type && { "content-type": type }) };
  const body = request.file ?? JSON.stringify(request.body);
  try {
    return await fetch(urlOf(request), { method: request.method, headers, body, signal });
  } catch (cause) {
    throw new Error("The server cannot be reached.", { cause });
  }
}

/** The reply's JSON. Throws an error whose message is the server's own account of what went wrong. */
export async function send(request, signal) {
  const key = apiKey();
  const response = await fetched(request, key, signal);
  if (response.status === 401 && (await askForKey(key && "That key was refused."))) return send(request, signal);
  const isJson = response.headers.get("content-type")?.includes("json");
  const text = await response.text();
  const reply = isJson && text ? JSON.parse(text, keepLongIntegers) : null;
  if (!response.ok) throw new Error(reply?.detail ?? `The server answered with status ${response.status}.`);
  return reply;
}
