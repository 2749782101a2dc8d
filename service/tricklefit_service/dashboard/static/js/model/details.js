// How a model is set up, and how large it has grown.

import { h, redraw } from "../dom.js";
import { bytes, count } from "../format.js";
import { card } from "../panels.js";

export function detailsCard() {
  const list = h("dl.details");

  function show(info) {
    const params = Object.entries(info.params).map(([name, value]) => [
      name,
      value?.constructor === Object ? "given" : String(value),
    ]);
    const facts = [
      ["Rule", info.rule],
      info.time && ["Time", info.time],
      info.per && ["Per", info.per],
      ...params,
      ["Scales numbers", info.scale ? "yes" : "no"],
      ["Features seen", count(info.features_seen)],
      ["Size", `${bytes(info.state_bytes)} of ${bytes(info.max_state_bytes)}`],
      ["Position", count(info.position)],
      info.capped_steps && ["Shortened steps", count(info.capped_steps)],
      info.late_labels && ["Labels that never came", count(info.expired)],
    ].filter(Boolean);
    redraw(list, facts, () => facts.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
  }

  return { element: card("Details", { hint: "Its rule, params and size" }, list), show };
}
