// Steps and plays through a trace.

import { button, setEnabled } from "../controls.js";
import { fill, h } from "../dom.js";
import { icon } from "../icons.js";

// Play starts at a pace that can be followed, and speeds up so that a long trace still ends.
const FIRST_PAUSE_MS = 700;
const LEAST_PAUSE_MS = 40;
const SPEED_UP = 0.94;

/** `onMove` gets the number of steps taken. */
export function player(signal, onMove) {
  let trace = [];
  let position = 0;
  let timer = null;

  const control = (label, glyph, target) => button(label, () => seek(target()), { glyph, iconOnly: true });
  const endOfEpoch = () => trace.findLastIndex((step) => step.epoch === trace[position].epoch) + 1;
  const backward = [control("To the start", "first", () => 0), control("Step back", "back", () => position - 1)];
  const forward = [
    control("Step", "forward", () => position + 1),
    control("Finish the epoch", "skip", endOfEpoch),
    control("To the end", "last", () => trace.length),
  ];
  const playButton = button("Play", () => (timer ? pause() : play()), { kind: "primary" });
  const slider = h("input", {
    type: "range",
    min: 0,
    "aria-label": "Steps taken",
    oninput: () => seek(slider.valueAsNumber),
  });

  function move(to) {
    position = to;
    slider.value = to;
    for (const element of backward) setEnabled(element, position > 0);
    for (const element of forward) setEnabled(element, position < trace.length);
    if (trace.length) onMove(position);
  }

  function pause() {
    clearTimeout(timer);
    timer = null;
    fill(playButton, icon("play"), "Play");
  }

  function seek(to) {
    pause();
    move(to);
  }

  function play() {
    fill(playButton, icon("pause"), "Pause");
    const tick = (wait) => {
      move(position < trace.length ? position + 1 : 0);
      if (position === trace.length) pause();
      else timer = setTimeout(tick, wait, Math.max(LEAST_PAUSE_MS, wait * SPEED_UP));
    };
    tick(FIRST_PAUSE_MS);
  }

  function load(steps, { atEnd = false } = {}) {
    trace = steps;
    slider.max = trace.length;
    setEnabled(playButton, trace.length);
    seek(atEnd ? trace.length : 0);
  }

  signal.addEventListener("abort", pause);
  load([]);
  return { element: h("div.player", h("div.actions", backward, playButton, forward), slider), load, seek };
}
