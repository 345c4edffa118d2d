// Experiments: every arm's figures, and a verdict in words.

import { h } from "./dom.js";
import { capital, cents, change, percent, whole } from "./format.js";
import { code, note, reading, table } from "./parts.js";
import { href } from "./route.js";

const CLICK_RATE = { name: "click rate", needs: "clicks", format: percent, of: (arm) => ({ ...arm, mean: arm.ctr }) };
const OF_SALES = [
  { name: "conversion", needs: "buyers", format: percent, of: (arm) => arm.conversion },
  { name: "revenue per user", needs: "buyers", format: cents, of: (arm) => arm.revenue_per_user },
];

const sells = ({ arms }) => arms.some((arm) => arm.buyers);
const measures = (report) => [CLICK_RATE, ...(sells(report) ? OF_SALES : [])];
const ended = (report) => report.ended && h("span.badge", "ended");
const warning = (report) => report.warning && h("p.note.warn", `${capital(report.warning)}.`);

export const noExperiments = () => note("None yet. Add ", code("[experiments.NAME]"), " to ", code("recsys.toml"), ".");

export const view = (_, params, { experiments }) =>
  reading(experiments, (all, live) => (all.length ? all.map(details) : live && h("section.card", noExperiments())));

/** For the overview. */
export const summary = (report) =>
  h("div.experiment", { key: report.experiment },
    h("p.title", h("a", { href: href("experiments") }, report.experiment), ended(report)), verdicts(report), warning(report));

function details(report) {
  const sales = (...cells) => (sells(report) ? cells : []);
  const heads = ["Arm", ...measures(report).map(({ name }) => capital(name)), "Users", "Impressions", "Clicks", ...sales("Buyers", "Revenue")];
  const row = (arm) => [
    arm.arm, ...measures(report).map((measure) => compared(measure, arm, report.baseline)),
    whole(arm.users), whole(arm.impressions), whole(arm.clicks), ...sales(whole(arm.buyers), cents(arm.revenue)),
  ];
  return h("section.card.experiment", { key: report.experiment },
    h("h2.title", report.experiment, ended(report)), verdicts(report), warning(report),
    table(heads, report.arms.map(row)),
    note(`Changes are against ${report.baseline}, with their 95% intervals.`));
}

function compared({ of, format, needs }, arm, baseline) {
  const { mean, lift, interval, significant } = of(arm);
  const range = interval ? `${change(lift)} (${interval.map(change).join(" to ")})` : `too few ${needs}`;
  const tone = significant ? (lift > 0 ? "good" : "bad") : "";
  return [mean === null ? "–" : format(mean), h(`small.${tone}`, arm.arm === baseline ? "baseline" : range)];
}

const verdicts = (report) =>
  measures(report).map((measure) => h("p.verdict", h("span.dim", `${capital(measure.name)}: `), verdict(report, measure)));

function verdict({ arms, baseline }, { of, needs }) {
  const others = arms.filter(({ arm }) => arm !== baseline).map((arm) => ({ ...of(arm), name: arm.arm }));
  const clear = others.filter((each) => each.significant).sort((a, b) => b.lift - a.lift);
  if (!others.length) return `there is no arm to compare with ${baseline}.`;
  if (!others.some((each) => each.interval)) return `too few ${needs} to tell.`;
  if (!clear.length) return `no clear difference from ${baseline}.`;
  const said = ({ name, lift }) => `${name} is ${percent(Math.abs(lift))} ${lift > 0 ? "better" : "worse"} than ${baseline}`;
  return `${clear.map(said).join("; ")}.`;
}
