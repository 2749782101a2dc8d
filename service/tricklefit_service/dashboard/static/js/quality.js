// How good a model is, in words. The cautious score comes first, as on the command line.

import { h } from "./dom.js";
import { counted, measureOf, percent, sentence } from "./format.js";
import { notice } from "./panels.js";

export const whenScored = ({ scored_on: scoredOn }) =>
  scoredOn === "rows_ahead" ? "well before its label" : "just before its label";

/** Sentences and their tone, or null for a model that has scored nothing. */
export function qualityOf({ task, metrics }) {
  const { recent, verdict, beats_baseline: isBetter } = metrics;
  if (!verdict) return null;
  if (isBetter == null) return { tone: "neutral", headline: `${sentence(verdict)}.` };
  const { field, format } = measureOf(task);
  const more = [
    `Recent scores are of the last ${counted(recent.samples, "sample")}, each predicted ${whenScored(metrics)}.`,
    recent.next_sample && `Only one sample ahead: ${format(recent.next_sample[field])}.`,
    recent.interval_coverage != null && `Its 90% intervals held ${percent(recent.interval_coverage)} of them.`,
  ];
  return { tone: isBetter ? "good" : "warn", headline: `${sentence(verdict)}.`, more: more.filter(Boolean).join(" ") };
}

export const qualityNotice = (quality) =>
  quality && notice(quality.tone, h("strong", quality.headline), " ", quality.more);
