// Samples per second, from a model's successive `learned` counts.

const WINDOW_MS = 4000;

/** Returns a function that takes each new count and gives the rate, or null until there are two. */
export function speedometer() {
  let readings = [];
  return (learned, now = performance.now()) => {
    // A count only falls when the name now belongs to a new model.
    if (learned < readings.at(-1)?.learned) readings = [];
    readings.push({ now, learned });
    while (readings.length > 2 && now - readings[0].now > WINDOW_MS) readings.shift();
    const [first] = readings;
    return now > first.now ? (1000 * (learned - first.learned)) / (now - first.now) : null;
  };
}
