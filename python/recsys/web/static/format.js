// Numbers and times for people.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

export const whole = formatter({ maximumFractionDigits: 0 });
export const short = (value) => (Math.abs(value) < 1e6 ? whole(value) : compact(value));
export const rough = (value) => (Math.abs(value) < 10 ? value.toFixed(1) : short(value));
export const money = (value) => (Math.abs(value) < 1000 ? Number(value).toFixed(2) : short(value));
export const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
export const change = formatter({ style: "percent", minimumFractionDigits: 1, signDisplay: "always" });
export const bytes = (value) => `${(value / 1e6).toFixed(1)} MB`;
export const plural = (count, noun) => `${short(count)} ${noun}${count === 1 ? "" : "s"}`;

const UNITS = [["y", 31557600], ["d", 86400], ["h", 3600], ["min", 60]];

/** Both in Unix seconds. */
export function relative(time, now) {
  const seconds = Math.abs(now - time);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  if (!unit) return time > now + 5 ? "in a moment" : "just now";
  const span = `${Math.floor(seconds / size)} ${unit}`;
  return time > now ? `in ${span}` : `${span} ago`;
}
