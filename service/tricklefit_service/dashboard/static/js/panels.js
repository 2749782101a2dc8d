// The pieces that views are laid out from.

import { h } from "./dom.js";
import { sentence, signed } from "./format.js";

const STATES = {
  idle: ["Up to date", "neutral"],
  learning: ["Learning", "good"],
  paused: ["Paused", "warn"],
  no_worker: ["No worker", "bad"],
  damaged: ["Damaged", "bad"],
};

export const badge = (text, tone) => h(`span.badge.${tone}`, text);
export const stateBadge = (state) => badge(...STATES[state]);
export const notice = (tone, ...content) => h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, content);
export const failure = (error) => notice("bad", sentence(error.message));
export const placeholder = (...content) => h("p.placeholder", content);
export const modelLink = (name) => `#/models/${encodeURIComponent(name)}`;

export const pageHeading = (title, subtitle, ...actions) =>
  h("div.heading", h("div", h("h1", title), h("p.muted", subtitle)), h("div.actions", actions));

export function card(title, { hint, tools } = {}, ...content) {
  const header = h("header", h("div", h("h2", title), hint && h("p.muted", hint)), tools);
  return h("section.card", { "aria-label": typeof title === "string" && title }, header, content);
}

export const stat = (name, value, note, kind) =>
  h("div.stat", h("dt", name), h("dd", h("strong", { class: kind }, value), h("span", note)));

/** `columns` are `[title, class]` pairs. A wide table scrolls within its frame, also by keyboard. */
export function table(name, columns, body) {
  const titles = columns.map(([title, kind]) => h("th", { scope: "col", class: kind }, title));
  return h("div.scroll", { tabindex: 0 }, h("table", { "aria-label": name }, h("thead", h("tr", titles)), body));
}

/** A bar that covers `share` of its track, from 0 to 1. */
export function meter(share, kind = "positive") {
  const element = h(`span.meter.${kind}`, { "aria-hidden": "true" });
  element.style.setProperty("--share", share);
  return element;
}

const sizeOf = (item) => Math.abs(item.size ?? item.value);

/** Named numbers as bars. An item is `{ name, tag, value, size }`, and `size` is `value` unless given. */
export function bars(items, format = signed, largest = Math.max(...items.map(sizeOf))) {
  const row = (item) =>
    h(
      "li",
      h(
        "span.name",
        { title: [item.name, item.tag].filter(Boolean).join(" ") },
        h("bdi", item.name),
        item.tag && h("small", item.tag),
      ),
      meter(sizeOf(item) / (largest || 1), item.value < 0 ? "negative" : "positive"),
      h("span.number", format(item.value)),
    );
  return h("ul.bars", items.map(row));
}
