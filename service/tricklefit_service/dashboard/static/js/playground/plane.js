// The plane with the points and the moving decision boundary. Points are placed by pointer or by keyboard.

import { fill, svg } from "../dom.js";
import { rounded } from "../format.js";
import { contoursOf } from "./contours.js";
import { regionsOf } from "./regions.js";

const SIZE = 400;
const MARGIN = { left: 34, bottom: 36, other: 12 };
const GLIDE_MS = 280;
const STEPS_A_UNIT = 10;
// A shape for each class, so that colour is not the only sign.
const SHAPES = ["M-7 0a7 7 0 1 0 14 0a7 7 0 1 0-14 0", "M-6.5-6.5h13v13h-13z", "M0-8.5l8.5 15h-17z"];
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

export const classMark = (group) =>
  svg("svg", { class: "mark", viewBox: "-10 -10 20 20", "aria-hidden": "true" }, shape(group));
const shape = (group, more) => svg("path", { class: `point group-${group}`, d: SHAPES[group], ...more });

export function plane(onPlace) {
  const [regions, grid, points] = [svg("g"), svg("g", { class: "grid" }), svg("g")];
  const ring = svg("circle", { class: "ring", r: 14 });
  const crosshair = svg("path", { class: "crosshair", d: "M-12 0h24M0-12v24" });
  const viewBox = [-MARGIN.left, -MARGIN.other, SIZE + MARGIN.left + MARGIN.other, SIZE + MARGIN.bottom + MARGIN.other];
  const element = svg(
    "svg",
    { class: "plane", viewBox: viewBox.join(" "), onclick: click, onkeydown: press },
    svg("rect", { class: "ground", width: SIZE, height: SIZE }),
    grid,
    regions,
    svg("rect", { class: "frame", width: SIZE, height: SIZE }),
    points,
    ring,
    crosshair,
  );
  let range = [-2, 2];
  let isEditable = false;
  let aim = [0, 0];
  let drawn = [];
  let frame;

  const scaled = (value) => (SIZE * (value - range[0])) / (range[1] - range[0]);
  const pixels = ([x, y]) => [scaled(x), SIZE - scaled(y)];
  const placed = (x) => `translate(${pixels(x)})`;

  function aimAt(x) {
    aim = x.map((value) => Math.round(STEPS_A_UNIT * Math.min(range[1], Math.max(range[0], value))) / STEPS_A_UNIT);
    crosshair.setAttribute("transform", placed(aim));
  }

  function click(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(element.getScreenCTM().inverse());
    if (!isEditable || Math.min(x, y) < 0 || Math.max(x, y) > SIZE) return;
    aimAt([x, SIZE - y].map((pixel) => range[0] + (pixel / SIZE) * (range[1] - range[0])));
    onPlace(aim);
  }

  function press(event) {
    const move = MOVES[event.key];
    if (move) aimAt(aim.map((value, axis) => value + (move[axis] * (event.shiftKey ? 5 : 1)) / STEPS_A_UNIT));
    else if (event.key === "Enter" || event.key === " ") onPlace(aim);
    else return;
    event.preventDefault();
  }

  function drawGrid() {
    const ticks = [0, 1, 2, 3, 4].map((place) => range[0] + (place * (range[1] - range[0])) / 4);
    fill(
      grid,
      ticks.map((tick) => [
        svg("path", { class: tick === 0 && "axis", d: `M${scaled(tick)} 0v${SIZE}M0 ${SIZE - scaled(tick)}h${SIZE}` }),
        svg("text", { x: scaled(tick), y: SIZE + 14 }, rounded(tick)),
        svg("text", { x: -16, y: SIZE - scaled(tick) }, rounded(tick)),
      ]),
      svg("text", { class: "title", x: SIZE * 0.875, y: SIZE + 22 }, "x₁"),
      svg("text", { class: "title", x: -18, y: SIZE * 0.125 }, "x₂"),
    );
  }

  function drawRegions(planes) {
    drawn = planes;
    const polygon = (corners, group) =>
      svg("polygon", { class: `region group-${group}`, points: corners.map(pixels).join(" ") });
    fill(regions, regionsOf(planes, range).map(polygon));
  }

  function drawContours(scores) {
    cancelAnimationFrame(frame);
    drawn = [];
    const path = (lines, kind) =>
      svg("path", { class: kind, d: lines.map((line) => `M${line.map(pixels).join(" ")}`).join("") });
    const contours = contoursOf(scores, range);
    fill(
      regions,
      contours.map(({ pieces }, group) => path(pieces, `region curved group-${group}`)),
      path(
        contours.flatMap(({ borders }) => borders),
        "border",
      ),
    );
  }

  function glideTo(planes) {
    cancelAnimationFrame(frame);
    if (stillness.matches || drawn.length !== planes.length) return drawRegions(planes);
    const [from, started] = [drawn, performance.now()];
    const advance = () => {
      const left = Math.max(0, 1 - (performance.now() - started) / GLIDE_MS) ** 2;
      drawRegions(planes.map((row, group) => row.map((value, place) => value + left * (from[group][place] - value))));
      if (left) frame = requestAnimationFrame(advance);
    };
    advance();
  }

  return {
    element,
    showLesson(lesson, editable) {
      [range, isEditable] = [lesson.range, editable];
      element.classList.toggle("editable", editable);
      element.role = editable ? "application" : "img";
      element.ariaLabel = editable ? "Plane: arrow keys aim, Enter adds or removes a point" : "Decision boundary";
      if (editable) element.tabIndex = 0;
      else element.removeAttribute("tabindex");
      drawGrid();
      aimAt(aim);
      fill(
        points,
        lesson.points.map(({ x, group }) => shape(group, { transform: placed(x) })),
      );
    },
    showStep(planes, x) {
      ring.setAttribute("visibility", x ? "visible" : "hidden");
      if (x) ring.setAttribute("transform", placed(x));
      glideTo(planes);
    },
    showScores(scores) {
      ring.setAttribute("visibility", "hidden");
      drawContours(scores);
    },
  };
}
