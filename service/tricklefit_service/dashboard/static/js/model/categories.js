// A field for a category, which offers the values that the model knows.

import { may } from "../access.js";
import { get, modelPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { newestOnly } from "../poll.js";

const OFFERED = 50;
let fieldsMade = 0;

export const knownValues = (name, feature, query, signal) =>
  get(modelPath(name, "/categories"), { query: { feature, ...query }, signal });

/** The values come from the samples, so a key that may only predict gets none. */
export function categoryInput(signal, name, feature, attributes) {
  const list = h("datalist", { id: `known-values-${++fieldsMade}` });
  const nextSignal = newestOnly(signal);
  let hasAll = false;
  let firstOffer;

  async function offer(search) {
    // The field works without them.
    const known =
      may("learn") && (await knownValues(name, feature, { search, limit: OFFERED }, nextSignal()).catch(() => {}));
    if (!known) return;
    hasAll = known.values.length === known.total;
    redraw(list, known.values, (values) => values.map((value) => h("option", { value })));
  }

  const input = h("input", {
    list: list.id,
    autocomplete: "off",
    onfocus: () => (firstOffer = offer("")),
    async oninput() {
      await firstOffer;
      // The browser searches a whole list by itself.
      if (!hasAll) offer(input.value.trim());
    },
    ...attributes,
  });
  return { input, list };
}
