// A challenger beside its model: how each does on the same samples, and the choice between them.

import { may } from "../access.js";
import { get, modelPath, post, remove } from "../api.js";
import { button, field, select } from "../controls.js";
import { confirmLoss, toast } from "../dialogs.js";
import { fill, h, redraw } from "../dom.js";
import { counted, measureOf, sentence } from "../format.js";
import { badge, card } from "../panels.js";
import { pollOnce } from "../poll.js";
import { whenScored } from "../quality.js";
import { queueCommand } from "./commands.js";

/** The service lists all of the challenger's params, of which some may be the model's too. */
function differences({ rule, spec: { rule: _, params, ...fields } }, ownParams) {
  const entries = Object.entries({ ...fields, ...params }).filter(([name, value]) => ownParams[name] !== value);
  const inWords = ([name, value]) => `${name} ${typeof value === "string" ? value : JSON.stringify(value)}`;
  return [rule, ...entries.map(inWords)].join(" · ");
}

function comparison([{ rule, task, params }, challenger]) {
  const { name, format } = measureOf(task);
  const side = (who, note) =>
    h(
      "div.stat",
      h("dt", sentence(who), " ", challenger.better === who && badge("Better", "good")),
      h("dd", h("strong", format(challenger[who])), h("span", note)),
    );
  return [
    h("dl.sides", side("model", rule), side("challenger", differences(challenger, params))),
    h(
      "p.muted",
      `${sentence(name)} on the same ${counted(challenger.samples, "sample")}, each predicted ${whenScored(challenger)}.`,
    ),
    h("p", sentence(challenger.verdict).replace(/\.?$/, ".")),
  ];
}

export function challengerCard(signal, current, onChange) {
  const { name, task } = current();
  const [content, controls] = [h("div.stack"), h("div.actions.bottom")];
  const rule = select([], "");

  async function start() {
    await post(modelPath(name, "/challenger"), { json: { rule: rule.value } });
    onChange();
  }

  async function promote() {
    const { better } = current().challenger;
    const doubt = { model: " So far it does worse.", challenger: "" }[better] ?? " So far it is not clearly better.";
    const loss = `The challenger takes the model's place, and answers all predictions from then on.${doubt}`;
    if (!(await confirmLoss("Promote the challenger?", loss, "Promote challenger"))) return;
    await queueCommand(name, "/promote", undefined, { noun: "promotion", done: "The challenger is now the model" });
    onChange();
  }

  async function discard() {
    if (!(await confirmLoss("Discard the challenger?", "What it has learned is lost.", "Discard challenger"))) return;
    await remove(modelPath(name, "/challenger"));
    onChange();
  }

  async function offerRules() {
    const { rules } = await get("v1/rules", { signal });
    const others = rules.filter((one) => one.tasks.includes(task) && one.name !== current().rule);
    fill(
      rule,
      others.map((one) => h("option", one.name)),
    );
  }

  const element = card("Challenger", { hint: "Learns the same samples, but serves no predictions" }, content, controls);

  function show({ challenger, rule: own, params }) {
    element.hidden = !challenger && !may("admin");
    redraw(content, [{ rule: own, task, params }, challenger], (sides) =>
      challenger ? comparison(sides) : h("p.muted", "None yet. Start one to see whether another rule would do better."),
    );
    if (!may("admin")) return;
    redraw(controls, Boolean(challenger), (exists) =>
      exists
        ? [button("Promote", promote), button("Discard", discard)]
        : [field("Challenger's rule", rule), button("Start", start)],
    );
  }

  if (may("admin")) pollOnce(signal, offerRules, () => {});
  return { element, show };
}
