// Numbers and phrases as people read them.

export const NONE = "–";

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", { signDisplay: "negative", ...options });
  return (value) => (value == null ? NONE : format(value).replace(/^-/, "−"));
};

export const count = formatter({ maximumFractionDigits: 0 });
export const percent = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const plain = formatter({ maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 3 });
const decimals = formatter({ maximumFractionDigits: 3 });

const isExtreme = (value) => value && (Math.abs(value) >= 1e9 || Math.abs(value) < 1e-4);
export const number = (value) => (isExtreme(value) ? scientific(value).toLowerCase() : plain(value));
/** For the classroom table, where rounding noise such as 1e-17 should read as 0. */
export const rounded = (value) => (Math.abs(value) >= 1e6 ? number(value) : decimals(value));
export const signed = (value) => (value > 0 ? "+" : "") + number(value);
export const rate = (value) => (value >= 10 ? count(value) : number(value && Math.round(value * 10) / 10));
export const counted = (amount, one, many = `${one}s`) => `${count(amount)} ${amount === 1 ? one : many}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log2(size || 1) / 10));
  return `${number(size / 1024 ** power)} ${["bytes", "KiB", "MiB", "GiB"][power]}`;
}

export const moment = (unixSeconds) =>
  new Date(1000 * unixSeconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** The headline measure of a task, and its baseline that needs no features. */
export const measureOf = (task) =>
  task === "regression"
    ? { field: "mae", name: "mean error", format: number, naive: "mean", naiveName: "Running mean" }
    : { field: "accuracy", name: "accuracy", format: percent, naive: "majority", naiveName: "Majority class" };
