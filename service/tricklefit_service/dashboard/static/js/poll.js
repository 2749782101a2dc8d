// Repeats a read for as long as a view is open.

import { ApiError } from "./api.js";

const INTERVAL_MS = 1000;
// A slow read is followed by a longer rest, so that watching a huge model takes little of the service's time.
const REST_FACTOR = 4;
const LONGEST_REST_MS = 10_000;

/** Runs `read` now and then again until `signal` aborts. Returns a function that asks for a run at once. */
export function poll(signal, read, onRefusal) {
  let wake = () => {};
  let due = false;
  const refresh = () => {
    due = true;
    wake();
  };
  document.addEventListener("visibilitychange", refresh, { signal });
  signal.addEventListener("abort", refresh);

  (async () => {
    while (!signal.aborted) {
      const started = performance.now();
      due = false;
      try {
        if (!document.hidden) await read();
      } catch (error) {
        if (signal.aborted) return;
        if (!(error instanceof ApiError)) reportError(error);
        // The banner and the key prompt speak for the others.
        else if (!error.isOutage && error.status !== 401) onRefusal(error);
        // What a key may not do now, it never may.
        if (error.status === 403) return;
      }
      const rest = Math.min(LONGEST_REST_MS, Math.max(INTERVAL_MS, REST_FACTOR * (performance.now() - started)));
      if (!due) await new Promise((resolve) => setTimeout((wake = resolve), rest));
    }
  })();
  return refresh;
}

/** Tries `read` until it has succeeded. */
export function pollOnce(signal, read, onRefusal) {
  const done = new AbortController();
  poll(AbortSignal.any([signal, done.signal]), () => read().then(() => done.abort()), onRefusal);
}

/** For reads where only the newest matters: each call aborts the signal that the one before it gave. */
export function newestOnly(signal) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return AbortSignal.any([signal, controller.signal]);
  };
}
