// The one way to the service: its public HTTP API.

export const ROOT = new URL("../../", import.meta.url);
const KEY_ITEM = "tricklefit.key";

/** Fires "unauthenticated" when the service asks for a key. */
export const session = new EventTarget();

export class ApiError extends Error {
  /** `problem` is an RFC 9457 document; the status is 0 if nothing answered. */
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
    this.status = problem.status;
  }

  get isOutage() {
    return this.status === 0 || this.status > 500;
  }
}

export const storedKey = () => sessionStorage.getItem(KEY_ITEM);
export const storeKey = (key) => sessionStorage.setItem(KEY_ITEM, key);
export const forgetKey = () => sessionStorage.removeItem(KEY_ITEM);
export const authorization = (key = storedKey()) => (key ? { Authorization: `Bearer ${key}` } : {});

export const modelPath = (name, rest = "") => `v1/models/${encodeURIComponent(name)}${rest}`;

function proxyFault({ status }) {
  if (status === 413)
    return "A proxy in front of the service refuses a request of this size (nginx: client_max_body_size).";
  return `A proxy in front of the service answered ${status}.`;
}

async function exchange(method, path, { query = {}, json, csv, signal, key }, read) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) {
    if (value != null && value !== "") url.searchParams.set(name, value);
  }
  const headers = authorization(key);
  if (json || csv) headers["Content-Type"] = csv ? "text/csv" : "application/json";
  let response;
  try {
    response = await fetch(url, { method, headers, signal, body: csv ?? JSON.stringify(json) });
    if (response.ok) return await read(response);
  } catch {
    signal?.throwIfAborted();
    throw new ApiError({ status: 0, detail: "The service does not answer." });
  }
  if (response.status === 401 && !key) session.dispatchEvent(new Event("unauthenticated"));
  // A proxy in front of the service answers with a page of its own.
  const problem = await response.json().catch(() => ({}));
  throw new ApiError({ detail: proxyFault(response), ...problem, status: response.status });
}

// A label such as 9007199254740993 would lose digits as a number, and is the same label as text.
const keepDigits = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? context.source : value;

async function readJson(response) {
  const text = await response.text();
  return text ? JSON.parse(text, /[:,[]-?\d{16,}[,\]}]/.test(text) ? keepDigits : undefined) : null;
}

export const get = (path, options = {}) => exchange("GET", path, options, readJson);
export const post = (path, options = {}) => exchange("POST", path, options, readJson);
export const remove = (path, options = {}) => exchange("DELETE", path, options, readJson);
export const download = (path) => exchange("GET", path, {}, (response) => response.blob());
