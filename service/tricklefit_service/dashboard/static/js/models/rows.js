// The rows of the model list. Each is kept and updated in place, so its link keeps the focus.

import { fill, h, redraw } from "../dom.js";
import { NONE, count, measureOf, rate } from "../format.js";
import { meter, modelLink, stateBadge, table } from "../panels.js";
import { speedometer } from "../speedometer.js";

const COLUMNS = [
  ["Model"],
  ["Rule", "rule"],
  ["Learned", "number"],
  ["Samples/s", "number"],
  ["Backlog", "number"],
  ["Recent quality", "quality"],
  ["State", "state"],
];

function quality([task, recent]) {
  if (recent == null) return NONE;
  const { format, name } = measureOf(task);
  return [h("span", format(recent)), task === "regression" ? h("small", name) : meter(recent)];
}

function modelRow(name) {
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
      redraw(recent, [model.task, model.recent], quality);
      redraw(state, model.state, stateBadge);
    },
  };
}

export function modelRows() {
  const body = h("tbody");
  let rows = new Map();
  return {
    element: table("Models", COLUMNS, body),
    show(models) {
      const before = [...rows.keys()].join();
      rows = new Map(models.map(({ name }) => [name, rows.get(name) ?? modelRow(name)]));
      for (const model of models) rows.get(model.name).update(model);
      if (before === [...rows.keys()].join()) return;
      const focused = document.activeElement;
      fill(
        body,
        [...rows.values()].map((row) => row.element),
      );
      if (body.contains(focused)) focused.focus();
    },
  };
}
