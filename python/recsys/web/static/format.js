// Numbers and times for people.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

export const whole = formatter({ maximumFractionDigits: 0 });
export const short = (value) => (Math.abs(value) < 1e6 ? whole(value) : compact(value));
export const rough = (value) => (Math.abs(value) < 10 ? value.toFixed(1) : short(value));
export const cents = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const money = (value) => (Math.abs(value) < 1e4 ? cents(value) : short(value));
export const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
export const change = formatter({ style: "percent", minimumFractionDigits: 1, signDisplay: "always" });
export const bytes = (value) =>
  value < 1e3 ? `${value} B` : value < 1e6 ? `${whole(value / 1e3)} kB` : `${(value / 1e6).toFixed(1)} MB`;
export const plural = (count, noun) => `${short(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const dates = (options) => new Intl.DateTimeFormat("en-GB", options).format;
const shortDay = dates({ day: "numeric", month: "short", timeZone: "UTC" });

/** Of a date such as 2027-03-01. */
export const day = (date) => shortDay(new Date(date));
/** These take Unix seconds, and give the browser's local time. */
export const clock = (time) => dates({ timeStyle: "medium" })(time * 1000);
export const moment = (time) => dates({ dateStyle: "medium", timeStyle: "short" })(time * 1000);

const UNITS = [["y", 31557600], ["d", 86400], ["h", 3600], ["min", 60]];

/** Both in Unix seconds. */
export function relative(time, now) {
  const seconds = Math.abs(now - time);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  if (!unit) return time > now + 5 ? "in a moment" : "just now";
  const span = `${Math.floor(seconds / size)} ${unit}`;
  return time > now ? `in ${span}` : `${span} ago`;
}
