// Geometry: which part of a square each class holds, given the weights that the service reported.

/** For each class `[w1, w2, b]`. With two classes, the first one's is the threshold that the net must pass. */
export const planesOf = ({ weights, bias }, threshold = 0) =>
  Array.isArray(bias)
    ? weights.map((row, place) => [...row, bias[place]])
    : [
        [0, 0, threshold],
        [...weights, bias],
      ];

/** The part of a convex polygon that has a height of at least 0, from the heights of its corners. */
export function above(polygon, heights) {
  return polygon.flatMap((from, place) => {
    const next = (place + 1) % polygon.length;
    const [start, end] = [heights[place], heights[next]];
    const crossing = from.map((value, axis) => value + (start / (start - end)) * (polygon[next][axis] - value));
    return [...(start >= 0 ? [from] : []), ...(start >= 0 !== end >= 0 ? [crossing] : [])];
  });
}

const clipped = (polygon, [a, b, c]) =>
  above(
    polygon,
    polygon.map(([x, y]) => a * x + b * y + c),
  );

/** A polygon for each class. Where classes tie everywhere, as at zero weights, none of them has any. */
export function regionsOf(planes, [low, high]) {
  const square = [
    [low, low],
    [high, low],
    [high, high],
    [low, high],
  ];
  return planes.map((own) => {
    const leads = planes
      .filter((rival) => rival !== own)
      .map((rival) => own.map((value, place) => value - rival[place]));
    return leads.some((lead) => lead.every((value) => value === 0)) ? [] : leads.reduce(clipped, square);
  });
}
