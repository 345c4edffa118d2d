// The first page: tiles, channels and panels.

import { hasKey } from "./api.js";
import { channelCard } from "./channels.js";
import { h } from "./dom.js";
import { bytes, money, plural, rough, short, sum } from "./format.js";
import { panels } from "./panels.js";
import { button, code, lastRead, note, reading } from "./parts.js";
import { amend, href } from "./route.js";

/** Sentences about what is wrong. */
export function concerns({ problems, stopped, jobs }) {
  if (!jobs.live) return problems;
  const { status } = jobs.value;
  if (!status.some((job) => job.running)) {
    return [...problems, [
      "No dataflow is running, so new events wait in the log. Start everything with ", code("recsys up"),
      ", or run ", code("python -m bytewax.run dataflows.all"), " beside this server.",
    ]];
  }
  const some = `${stopped.length} of ${status.length} jobs are stopped: ${stopped.join(", ")}.`;
  return stopped.length ? [...problems, some] : problems;
}

export function view(_, params, figures) {
  const { jobs, channels, problems, editor } = figures;
  const unused = jobs.live && !jobs.value.events && !channels.value?.shown.some((each) => each.hot.length);
  return [
    unused && !problems.length && !editor && welcome(),
    h("div.tiles", tiles(figures)),
    h("div.wall#channels", reading(channels, channelPage)),
    panels(figures),
  ];
}

function welcome() {
  const key = hasKey() ? '  -H "Authorization: Bearer $RECSYS_API_KEY" \\\n' : "";
  const post = `curl ${new URL("v1/events", location.href)} \\\n${key}  -d '{"user": "ann", "item": "42"}'`;
  const way = (title, command) => h("div", h("h3", title), h("pre", command));
  return h("section.card#welcome",
    h("h2", "No events yet"),
    h("p.dim", "The figures below start to move with the first one. Take any of these ways in."),
    h("div.ways",
      way("Post a click", post),
      way("Import your history, then train", "recsys import items items.csv\nrecsys import events clicks.csv\nrecsys train"),
      way("Watch generated traffic", "recsys demo --serve")));
}

/** `show(value)` gives the figure, a detail and a tone. */
function tile(id, title, found, show, ...more) {
  const [figure, detail, tone = ""] = found.live ? show(found.value) : ["Unknown", lastRead(found), "stale"];
  return h(`section.card.tile#${id}`, h("h2", title), h(`p.big.${tone}`, figure), note(detail), more);
}

function tiles({ jobs, visitors, sales }) {
  const onlyIf = (known) => (jobs.live && !jobs.value[known] ? { live: false } : jobs);
  const flowing = onlyIf("rate_known");
  return [
    tile("rate", "Events a second", flowing, rate, flowing.live && sparkline(jobs.value.rates)),
    tile("lag", "Lag", onlyIf("lag_known"), lag),
    tile("visitors", "Visitors today", visitors, (count) => [short(count), "distinct users"]),
    tile("sales", "Sales today", sales, ({ total, payments }) => [money(total), plural(payments, "sale")]),
    tile("rejected", "Rejected", jobs, ({ rejected }) => [short(rejected), "unreadable records", rejected ? "warn" : ""]),
  ];
}

function rate({ rates, events }) {
  const last = rates.slice(-3);
  return [sum(last) ? rough(sum(last) / last.length) : "0", `${short(events)} in all`];
}

function sparkline(rates) {
  const top = Math.max(...rates, 1) * 1.1;
  const line = rates.map((each, at) => [(100 * at) / (rates.length - 1 || 1), 98 - (96 * each) / top]).join(" ");
  const label = "Events a second over the last two minutes";
  return h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    h("path.area", { d: `M0,100 ${line} 100,100` }), h("path.line", { d: `M${line}` }));
}

function lag({ status }) {
  const most = (field) => Math.max(0, ...status.map((job) => job[field]));
  const [records, inFiles] = [most("lag_records"), most("lag_bytes")];
  const tone = records > 10000 || inFiles > 1e5 ? "warn" : "";
  if (inFiles && !records) return [bytes(inFiles), "behind in log files", tone];
  return [short(records), inFiles ? `records behind, and ${bytes(inFiles)} of files` : "records behind", tone];
}

function channelPage({ shown, page, pages }, live) {
  const turn = (sign, label, step) => button(sign, () => amend({ page: page + step }), { "aria-label": label });
  return [
    h("div.cards", shown.map((each) => channelCard(each, live))),
    pages > 1 && h("p.pager", turn("‹", "Earlier channels", -1), `Page ${page + 1} of ${pages}`,
      turn("›", "Later channels", 1), h("a", { href: href("channels") }, "All channels")),
  ];
}
