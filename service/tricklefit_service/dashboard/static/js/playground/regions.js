// Geometry: which part of a square each class holds, given the weights that the service reported.

/** For each class `[w1, w2, b]`. With two classes, the first one's is the threshold that the net must pass. */
export const planesOf = ({ weights, bias }, threshold = 0) =>
  Array.isArray(bias)
    ? weights.map((row, place) => [...row, bias[place]])
    : [
        [0, 0, threshold],
        [...weights, bias],
      ];

/** The part of a convex polygon where a·x + b·y + c is at least 0. */
function clipped(polygon, [a, b, c]) {
  const height = ([x, y]) => a * x + b * y + c;
  return polygon.flatMap((from, place) => {
    const to = polygon[(place + 1) % polygon.length];
    const share = height(from) / (height(from) - height(to));
    const crossing = from.map((value, axis) => value + share * (to[axis] - value));
    return [...(height(from) >= 0 ? [from] : []), ...(height(from) >= 0 !== height(to) >= 0 ? [crossing] : [])];
  });
}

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
