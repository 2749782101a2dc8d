// Figures that can no longer be read must not pass for live ones.

import { h, redraw } from "./dom.js";
import { sentence } from "./format.js";
import { notice } from "./panels.js";

const PATIENCE_MS = 5000;

/** `watch` wraps a read. While that fails or hangs, `figures` are greyed and `element` says since when. */
export function staleness(figures) {
  const element = h("div");
  let readAt;

  function show(reason) {
    const since = readAt ? `Not live: this is as it was at ${readAt.toLocaleTimeString()}.` : "Nothing can be read.";
    figures.classList.toggle("stale", Boolean(reason));
    redraw(element, reason, () => reason && notice("warn", h("strong", since), " ", sentence(reason)));
  }

  const watch = (read) => async () => {
    const timer = setTimeout(show, PATIENCE_MS, "The service is slow to answer.");
    try {
      await read();
      readAt = new Date();
      show(null);
    } catch (error) {
      show(error.isOutage ? error.message : null);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  };

  return { element, watch };
}
