// Says whether the service, its Redis and its workers are up.

import { get } from "./api.js";
import { h, redraw } from "./dom.js";
import { counted, sentence } from "./format.js";
import { badge, notice } from "./panels.js";
import { poll } from "./poll.js";

const PATIENCE_MS = 5000;

function diagnose({ redis, compiled, workers, warning }) {
  if (redis === undefined) {
    return ["Offline", "bad", "The service does not answer.", "What you see may be out of date. Retrying…"];
  }
  const cause = warning && `${sentence(warning)}.`;
  if (!redis) return ["No Redis", "bad", "Nothing can be queued or learned until Redis is back.", cause ?? ""];
  if (!compiled)
    return ["Starting", "warn", "The service is starting.", "It compiles its rules once, in a minute or so."];
  if (!workers) {
    return [
      "No worker",
      "warn",
      "No worker is running.",
      "Samples wait in the queue until `tricklefit worker` starts.",
    ];
  }
  if (warning) return ["Redis in trouble", "warn", "Some or all models cannot take samples.", cause];
  return [counted(workers, "worker"), "good"];
}

const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

export function watchHealth(light, banner) {
  poll(new AbortController().signal, async () => {
    // A 503 from this route carries the same fields as a 200.
    const readiness = await get("readyz", { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(
      (error) => error.problem ?? {},
    );
    const [label, tone, headline, advice] = diagnose(readiness);
    redraw(light, label, () => badge(label, tone));
    redraw(banner, [headline, advice], () => headline && notice(tone, h("strong", headline), " ", withCode(advice)));
  });
}
