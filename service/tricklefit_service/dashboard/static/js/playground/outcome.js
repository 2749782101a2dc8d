// How far a lesson has come and how it ends, in words.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { badge } from "../panels.js";

export function whereabouts({ trace, epochs }, position) {
  if (!trace) return position ? `Epoch ${position} of ${epochs}` : `Before the first of ${counted(epochs, "epoch")}`;
  if (!position) return `Before the first of ${counted(trace.length, "step")}`;
  return `Epoch ${trace[position - 1].epoch} of ${epochs} · step ${position} of ${trace.length}`;
}

const endsWithWrongSteps = ({ trace = [], epochs }) =>
  trace.some((step) => step.epoch === epochs && step.output !== step.target);

/** Adaline's weights can come to rest without solving the task, and that is no success. */
export function ending(result) {
  const epochs = counted(result.epochs, "epoch");
  const wrong = result.mistakes ? `, ${counted(result.mistakes, "point")} wrong` : "";
  if (!result.converged) return badge(`Not converged after ${epochs}${wrong}`, "warn");
  if (wrong || endsWithWrongSteps(result)) return badge(`Settled after ${epochs}${wrong}`, "warn");
  return badge(`Converged in ${epochs}`, "good");
}

export function remarksOn(result, isOver) {
  const isUnsolved = isOver && result.converged && (result.mistakes > 0 || endsWithWrongSteps(result));
  return [
    result.listed?.length > 0 && "A net above 0 stands for B.",
    result.trace?.some((step) => step.rate) &&
      "A step with a Rate was shortened to 1/|x|², since your learning rate would have made its error larger.",
    isUnsolved && "The weights now end each epoch where they began it, though some outputs are still wrong.",
  ]
    .map((text) => text && h("p.muted", text))
    .filter(Boolean);
}
