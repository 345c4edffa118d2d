// Each placement's impressions, click rate and revenue by day.

import { get } from "./api.js";
import { h } from "./dom.js";
import { cents, day, percent, plural, sum, whole } from "./format.js";
import { chart, code, note, reading, table, tabs } from "./parts.js";
import { href } from "./route.js";

export const load = (params) => get("placements", params);

export const view = ({ names, days, figures }) => [
  tabs("Period", [7, 14, 30, 90].map((n) => [`${n} days`, href("placements", { days: n }), n === days.length])),
  reading(figures, (found) => {
    const series = new Map(Object.entries(found));
    const all = [...new Set([...names, ...series.keys()])];
    return all.length
      ? all.map((name) => placement(name, names.includes(name), days, series.get(name)))
      : h("section.card", note("None yet. Add ", code("[placements.NAME]"), " to ", code("recsys.toml"), "."));
  }),
];

const rateOf = (clicks, impressions) => (impressions ? clicks / impressions : null);

function placement(name, defined, days, series) {
  const preview = defined && h("a", { href: href("preview", { placement: name }) }, "Preview and pins");
  return h("section.card.placement", { key: name, "aria-label": name },
    h("div.heading", h("h2", name), preview),
    series ? figures(days, series) : note("It was not shown in these days."));
}

function figures(days, { impressions, clicks, purchases, revenue }) {
  const rates = clicks.map((count, at) => rateOf(count, impressions[at]));
  const rate = rateOf(sum(clicks), sum(impressions));
  const row = (date, at) => [
    day(date), whole(impressions[at]), whole(clicks[at]), rates[at] === null ? "–" : percent(rates[at]),
    whole(purchases[at]), cents(revenue[at]),
  ];
  return [
    h("div.charts",
      chart({ name: "Impressions", days, values: impressions, total: sum(impressions), format: whole, tone: "blue" }),
      chart({ name: "Click rate", days, values: rates, total: rate, format: percent, tone: "violet" }),
      chart({ name: "Revenue", days, values: revenue, total: sum(revenue), format: cents, tone: "teal" })),
    h("details", h("summary", `${plural(sum(clicks), "click")} and ${plural(sum(purchases), "purchase")}, by day`),
      table(["Day", "Impressions", "Clicks", "Click rate", "Purchases", "Revenue"], days.map(row).reverse())),
  ];
}
