// Geometry: which part of a square each class holds, given a network's scores on a grid (marching squares).

import { above } from "./regions.js";

const CELLS = 32;
const SIDE = CELLS + 1;

/** Row by row. */
export const gridOver = ([low, high]) =>
  Array.from({ length: SIDE * SIDE }, (_, place) =>
    [place % SIDE, Math.floor(place / SIDE)].map((step) => low + (step * (high - low)) / CELLS),
  );

/** For each cell, the places of its corners in the grid. */
const CORNERS = Array.from({ length: CELLS * CELLS }, (_, cell) => {
  const first = cell + Math.floor(cell / CELLS);
  return [first, first + 1, first + SIDE + 1, first + SIDE];
});

/** For each class the `pieces` of its region, and the short lines that are its `borders`. */
export function contoursOf(scores, range) {
  const grid = gridOver(range);
  // One score speaks for the second of two classes.
  const byClass = scores.map((score) => (Array.isArray(score) ? score : [0, score]));
  return (byClass[0] ?? []).map((_, own) => {
    const leads = byClass.map((row) => row[own] - Math.max(...row.toSpliced(own, 1)));
    const pieces = CORNERS.map((cell) =>
      above(
        cell.map((place) => grid[place]),
        cell.map((place) => leads[place]),
      ),
    );
    const crossings = (piece, cell) => piece.filter((corner) => CORNERS[cell].every((place) => grid[place] !== corner));
    const drawn = (lines) => lines.filter((line) => line.length);
    return { pieces: drawn(pieces), borders: drawn(pieces.map(crossings)) };
  });
}
