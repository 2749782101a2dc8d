// The content of a card that follows its model.

import { get, modelPath } from "../api.js";
import { redraw } from "../dom.js";
import { sentence } from "../format.js";
import { placeholder } from "../panels.js";
import { poll } from "../poll.js";

/**
 * Reads a route of the model whenever that has moved on, or `query` gives something new, and passes on the reply.
 * A refusal is shown in `content`. Returns a function that asks for a look at once.
 */
export function follow(signal, current, route, { query = () => ({}), content, onReply, onRefusal }) {
  let shown;

  async function read() {
    const { name, position, state } = current();
    const asked = query();
    const wanted = JSON.stringify([position, state === "damaged", asked]);
    if (wanted === shown) return;
    const reply = await get(modelPath(name, route), { query: asked, signal }).catch((error) => {
      // The same question would be refused again.
      if (!error.isOutage) shown = wanted;
      throw error;
    });
    await onReply(reply);
    shown = wanted;
  }

  return poll(signal, read, onRefusal ?? ((error) => redraw(content, sentence(error.message), placeholder)));
}
