// The overview's tiles and channels.

import { hasKey } from "./api.js";
import { bars, byId, code, fill, h, nameOf, note } from "./dom.js";
import { bytes, money, plural, rough, short } from "./format.js";
import { showPanels } from "./panels.js";

/** Sentences about what is wrong. */
export function concerns({ problems, status }) {
  if (problems.length || status.jobs.some((job) => job.running)) return problems;
  return [[
    "No dataflow is running, so new events wait in the log. Start everything with ", code("recsys up"),
    ", or run ", code("python -m bytewax.run dataflows.all"), " beside this server.",
  ]];
}

export function showOverview(overview) {
  const { events, channels, problems } = overview;
  const used = events > 0 || channels.shown.some((each) => each.hot.length);
  byId("welcome").hidden = used || problems.length > 0;
  const key = hasKey() ? '  -H "Authorization: Bearer $RECSYS_API_KEY" \\\n' : "";
  const url = new URL("v1/events", location.href);
  fill("post-example", `curl ${url} \\\n${key}  -d '{"user": "ann", "item": "42"}'`);
  showRate(overview);
  showTiles(overview);
  showChannels(channels);
  showPanels(overview);
}

const tile = (id, figure, detail, tone = "") =>
  fill(id, h("p", { className: `big ${tone}` }, figure), note(detail));

function showRate({ rates, events }) {
  const last = rates.slice(-3);
  const rate = last.reduce((sum, each) => sum + each / last.length, 0);
  tile("rate", rate ? rough(rate) : "0", `${short(events)} in all`);
  const top = Math.max(...rates, 1) * 1.1;
  const line = rates.map((each, at) => [(100 * at) / (rates.length - 1 || 1), 98 - (96 * each) / top]);
  byId("rate-line").setAttribute("d", line.length ? `M${line.join(" ")}` : "");
  byId("rate-area").setAttribute("d", line.length ? `M0,100 ${line.join(" ")} 100,100` : "");
}

function showTiles({ status, visitors, sales, rejected }) {
  const most = (field) => Math.max(0, ...status.jobs.map((job) => job[field]));
  const [records, inFiles] = [most("lag_records"), most("lag_bytes")];
  if (inFiles > 1e5 && !records) tile("lag", bytes(inFiles), "of log files to read", "warn");
  else if (inFiles > 1e5) tile("lag", short(records), `records, and ${bytes(inFiles)} of files`, "warn");
  else tile("lag", short(records), "records behind", records > 10000 ? "warn" : "");
  tile("visitors", visitors === null ? "–" : short(visitors), "distinct users");
  tile("sales", sales ? money(sales.total) : "–", plural(sales?.payments ?? 0, "payment"));
  tile("rejected", short(rejected), "unreadable records", rejected ? "warn" : "");
}

function showChannels({ shown, page, pages }) {
  const list = (name, picks, format) =>
    h(`div.${name}`, h("h3", name), picks.length
      ? bars(picks.map((pick) => [nameOf(pick), pick.score]), format)
      : note("Nothing yet."));
  const card = ({ name, hot, trending }) =>
    h("section.card.channel", h("h2.name", { title: name }, /^\d+$/.test(name) ? `Channel ${name}` : name),
      list("hot", hot, short), list("trending", trending, rough));
  fill("channels", shown.map(card));
  byId("pager").hidden = pages < 2;
  fill("place", `Channels, page ${page + 1} of ${pages}`);
}
