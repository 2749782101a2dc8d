// A regression model's latest predictions against the true values.

export function errorFigure(pairs, colours) {
  const ends = [Math.min(...pairs.flat()), Math.max(...pairs.flat())];
  const perfect = { x: ends, y: ends, mode: "lines", hoverinfo: "skip", line: { color: colours.muted, width: 1 } };
  const points = {
    x: pairs.map(([target]) => target),
    y: pairs.map(([, prediction]) => prediction),
    mode: "markers",
    marker: { color: colours.accent, size: 5, opacity: 0.5 },
    hovertemplate: "True: %{x:.4~g}<br>Predicted: %{y:.4~g}<extra></extra>",
  };
  return {
    data: [points, perfect],
    layout: { xaxis: { title: "True" }, yaxis: { title: "Predicted" }, hovermode: "closest" },
  };
}
