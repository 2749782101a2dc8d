// What a service with no models shows: three ways to begin.

import { commandToCopy } from "../controls.js";
import { h } from "../dom.js";
import { card } from "../panels.js";
import { curl, tricklefit } from "../shell.js";

const AND = {
  x: [
    [1, 1],
    [1, -1],
    [-1, 1],
    [-1, -1],
  ],
  y: [1, -1, -1, -1],
};

export function welcome() {
  const overHttp = [
    curl("v1/models", { name: "and", rule: "perceptron", features: 2 }),
    curl("v1/models/and/samples", AND),
  ];
  return h(
    "div.welcome",
    h("img", { src: "static/icon.svg", alt: "", width: 56, height: 56 }),
    h("h2", "Teach your first model"),
    h("p.muted", "A model learns from each sample as it arrives. It shows up here as soon as you make it."),
    h(
      "div.actions",
      h("a.button.primary", { href: "#/file" }, "Learn from a file"),
      h("a.button", { href: "#/playground" }, "Try the playground"),
    ),
    card("Over HTTP", { hint: "Make a perceptron and teach it AND" }, commandToCopy(overHttp.join("\n"))),
    card(
      "From the command line",
      { hint: "Learn a column of your own CSV, Parquet or Arrow file" },
      commandToCopy(tricklefit("learn", "my-model", "data.csv", "--target", "label")),
    ),
  );
}
