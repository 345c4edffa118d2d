// The overview's lower panels: experiments, models, sellers and jobs.

import { bars, code, fill, h, note, table } from "./dom.js";
import { bytes, change, money, percent, relative, short } from "./format.js";

export function showPanels({ experiments, models, serving, tasks, sales, status, time }) {
  fill("experiments", experiments.length
    ? experiments.map(experiment)
    : note("None yet. Add ", code("[experiments.NAME]"), " to ", code("recsys.toml"), "."));
  fill("models", models.length
    ? table(["Version", "Kind", "Items", "Made"], models.map((each) => model(each, serving, time)))
    : note("None yet: lists come from trends and tags. Run ", code("recsys train"), "."));
  fill("tasks", tasks.map((each) => task(each, time)));
  fill("sellers", sales?.sellers.length
    ? bars(sales.sellers.slice(0, 6).map(([id, amount]) => [id ?? "unknown", Number(amount)]), money)
    : note("No sales today. They come from the ", code("ORDERS"), " and ", code("PAYMENTS"), " logs."));
  fill("jobs", status.jobs.length ? h("div.chips", status.jobs.map(job)) : note("None has run yet."));
  fill("rejects", status.dead_letters.length > 0 && [
    h("h3", "Newest rejects"),
    status.dead_letters.slice(0, 3).map(reject),
  ]);
}

function experiment({ experiment, baseline, arms, warning }) {
  const lift = ({ arm, lift, interval, significant }) => {
    if (lift === null) return h("span.dim", arm === baseline ? "baseline" : "–");
    const tone = significant ? (lift > 0 ? "good" : "bad") : "";
    const range = interval ? `${change(interval[0])} to ${change(interval[1])}` : "too few clicks";
    return [h("b", { className: tone }, change(lift)), h("small", range)];
  };
  const rate = ({ ctr }) => (ctr === null ? "–" : percent(ctr));
  const rows = arms.slice(0, 8).map((arm) => [arm.arm, short(arm.users), rate(arm), lift(arm)]);
  const heads = [experiment, "Users", "Click rate", "Lift, 95%"];
  return [table(heads, rows), warning && h("p.note.warn", warning)];
}

function model({ info, items, created }, serving, now) {
  const used = info.version === serving;
  const version = used ? h("b.dot.good", { title: "In use" }, info.version) : info.version;
  return [version, info.kind, short(items), relative(created, now)];
}

function task({ task, state, next, finished, failed, message }, now) {
  const last = finished === null ? "has not run" : `${failed ? "failed" : "ran"} ${relative(finished, now)}`;
  const due = next < now - 60 ? "overdue" : `next ${relative(next, now)}`;
  const coming = state === "running" ? "running now" : due;
  return h("p", { className: `note ${failed ? "bad" : ""}` },
    h("b", task), ` ${last}, ${coming}`, failed && `: ${message}`);
}

function job({ job, running, records, lag_records, lag_bytes }) {
  const lag = lag_bytes > 1e5 ? bytes(lag_bytes) : lag_records > 1000 && short(lag_records);
  const title = `${running ? "Running" : "Stopped"}; ${short(records)} records read`;
  return h("span.chip", { title }, h(`span.dot.${running ? "good" : "bad"}`, job),
    !running && h("small", "stopped"), lag && h("small", `${lag} behind`));
}

const reject = ({ reason, text }) =>
  h("div.reject", h("p.name", { title: reason }, reason), h("code.name", { title: text }, text));
