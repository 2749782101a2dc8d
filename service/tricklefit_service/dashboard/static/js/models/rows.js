// The rows of the model list. Each is kept and updated in place, so its link keeps the focus.

import { h, keyed, redraw } from "../dom.js";
import { NONE, count, measureOf, rate } from "../format.js";
import { meter, modelLink, stateBadge, table } from "../panels.js";
import { speedometer } from "../speedometer.js";

const COLUMNS = [
  ["Model"],
  ["Rule", "rule"],
  ["Processed", "number"],
  ["Samples/s", "number live"],
  ["Backlog", "number"],
  ["Recent quality", "quality"],
  ["State", "state live"],
];

function quality([task, recent, beatsBaseline]) {
  if (recent == null) return NONE;
  const { format, name } = measureOf(task);
  const picture = task === "regression" ? h("small", name) : meter(recent);
  return [h("span", format(recent)), picture, beatsBaseline === false && h("p.caution", "No clear lead over a guess")];
}

function modelRow({ name }) {
  const cells = COLUMNS.slice(1).map(([title, kind]) => h("td", { class: kind, "data-title": title }));
  const [rule, learned, speed, backlog, recent, state] = cells;
  const speedAt = speedometer();
  return {
    element: h("tr", h("th", { scope: "row" }, h("a", { href: modelLink(name) }, name)), cells),
    update(model) {
      redraw(rule, [model.rule, model.task], () => [model.rule, " ", h("small", model.task)]);
      redraw(learned, model.learned, count);
      redraw(speed, speedAt(model.learned), rate);
      redraw(backlog, model.backlog, count);
      redraw(recent, [model.task, model.recent, model.beats_baseline], quality);
      redraw(state, model.state, stateBadge);
    },
  };
}

export function modelRows() {
  const body = h("tbody");
  return { element: table("Models", COLUMNS, body), show: keyed(body, modelRow, ({ name }) => name) };
}
