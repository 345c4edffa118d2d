// The overview's lower panels: experiments, models, sellers, jobs and rejects.

import { h } from "./dom.js";
import { noExperiments, summary } from "./experiments.js";
import { bytes, moment, money, relative, short } from "./format.js";
import { bars, card, code, note, reading, table } from "./parts.js";

const NEWEST_REJECTS = 2;

export function panels({ experiments, models, sales, jobs, time }) {
  const { tasks = [], dead_letters: letters = [] } = jobs.value ?? {};
  const sellers = sales.value?.sellers ?? [];
  return h("div.panels",
    card("experiments", "Experiments", reading(experiments, (all, live) =>
      all.length ? all.map(summary) : live && noExperiments())),
    card("models", "Models", reading(models, (all, live) => all.length
      ? table(["Version", "Kind", "Items", "Made"], all.map((each) => model(each, time)))
      : live && note("None yet: lists come from trends and tags. Run ", code("recsys train"), ".")),
      jobs.live && tasks.map((each) => task(each, time))),
    sellers.length > 0 && card("sellers", "Top sellers today", reading(sales, () =>
      bars(sellers.map(([id, amount]) => [id, id ?? "unknown", Number(amount)]), money))),
    card("jobs", "Jobs", reading(jobs, ({ status }, live) => status.length
      ? h("div.chips", status.map((each) => job(each, live)))
      : live && note("None has run yet."))),
    letters.length > 0 && card("rejects", "Newest rejects", reading(jobs, () => rejects(letters))));
}

function model({ version, kind, items, created, serving }, now) {
  return [serving ? h("b.dot.good", { title: "In use" }, version) : version, kind, short(items), relative(created, now)];
}

function task({ task, state, next, finished, failed, message }, now) {
  const last = finished === null ? "has not run" : `${failed ? "failed" : "ran"} ${relative(finished, now)}`;
  const due = next < now - 60 ? "overdue" : `next ${relative(next, now)}`;
  const coming = state === "running" ? "running now" : due;
  return h(`p.note.${failed ? "bad" : ""}`, h("b", task), ` ${last}, ${coming}`, failed && message && `: ${message}`);
}

function job({ job, running, records, lag_records, lag_bytes }, live) {
  const shown = !running || lag_records > 1000 || lag_bytes > 1e5;
  const behind = [lag_records && short(lag_records), lag_bytes && bytes(lag_bytes)].filter(Boolean).join(" and ");
  return h("span.chip", { key: job, title: `${short(records)} records read` },
    h(`span.dot.${live ? (running ? "good" : "bad") : ""}`, job),
    !running && h("small", "stopped"), shown && behind && h("small", `${behind} behind`));
}

function rejects(letters) {
  const list = (some) => h("ol.rejects", some.map(({ partition, offset, time, reason, text }) =>
    h("li", { key: `${partition} ${offset}` }, h("p", reason), code(text),
      h("small", `${partition}, offset ${offset}`, time && ` · ${moment(time)}`))));
  const older = letters.slice(NEWEST_REJECTS);
  return [
    list(letters.slice(0, NEWEST_REJECTS)),
    older.length > 0 && h("details", h("summary", `${older.length} more`), list(older)),
  ];
}
