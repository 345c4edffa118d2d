// Which page shows, and the loop that keeps it fresh. A page has `load` and `view`, and is loaded
// again at every refresh unless it is `still`.

import { Locked, forgetKey, get, hasKey, keepKey } from "./api.js";
import * as changes from "./changes.js";
import * as channels from "./channels.js";
import { byId, h, update } from "./dom.js";
import { dismiss } from "./edits.js";
import * as experiments from "./experiments.js";
import { capital, clock } from "./format.js";
import * as item from "./item.js";
import * as overview from "./overview.js";
import { button, code, field, form } from "./parts.js";
import * as placements from "./placements.js";
import * as preview from "./preview.js";
import { current, href } from "./route.js";
import * as search from "./search.js";

const MENU = { overview, items: search, placements, preview, channels, experiments, changes };
const PAGES = { ...MENU, item };

/** The last overview, which every page needs for its header, and the page and data on show. */
let figures = null;
let shown = {};
let timer;
let turn = 0;

async function refresh(asked) {
  clearTimeout(timer);
  const mine = ++turn;
  const { page: given, params } = current();
  const name = Object.hasOwn(PAGES, given) ? given : "overview";
  const page = PAGES[name];
  const key = `${name} ${params.id ?? ""}`;
  const kept = shown.key === key ? shown.data : undefined;
  const [read, loaded] = await Promise.allSettled([
    get("overview", { page: params.page }),
    page.still && !asked && kept && shown.whole ? kept : page.load?.(params, { editor: figures?.editor }),
  ]);
  if (mine !== turn) return;
  if (read.reason instanceof Locked) return askForKey();
  figures = read.value ?? figures;
  const error = read.reason ?? loaded.reason;
  // After a mistake in the request, the data from before would answer another question.
  const data = loaded.reason ? (error.status < 500 ? undefined : kept) : loaded.value;
  const arrived = shown.key !== key;
  shown = { key, data, whole: !error && !data?.problem };
  showHeader(name, error, Boolean(read.reason));
  const content = figures && (data || !page.load) && page.view(data, params, figures);
  update(byId("main"), h(`div.page.${name}.${error ? "stale" : ""}`, { key }, content));
  if (arrived) arrive(name);
  timer = setTimeout(refresh, (figures?.refresh_seconds ?? 2) * 1000);
}

function arrive(name) {
  document.title = `${capital(name)} · recsys`;
  scrollTo(0, 0);
  (document.querySelector("[data-first]") ?? byId("main")).focus({ preventScroll: true });
}

function showHeader(name, error, cutOff) {
  const concerns = cutOff ? [] : overview.concerns(figures);
  const since = figures && clock(figures.jobs.time ?? figures.time);
  const [tone, text] =
    cutOff || !figures.jobs.live ? ["bad", since ? `Unknown · last read ${since}` : "Unknown"]
    : concerns.length ? ["warn", `Degraded · ${since}`]
    : ["good", `Live · ${since}`];
  update(byId("menu"), Object.keys(MENU).map((each) =>
    h("a", { href: href(each), "aria-current": MENU[each] === (name === "item" ? search : MENU[name]) && "page" }, capital(each))));
  update(byId("state"), h(`span.dot.${tone}`, text), hasKey() && button("Sign out", signOut));
  update(byId("alerts"), [...(error ? [capital(error.message)] : []), ...concerns].map((each) => h("p.alert", each)));
}

function signOut() {
  forgetKey();
  refresh(true);
}

function askForKey() {
  [figures, shown] = [null, {}];
  for (const id of ["menu", "state", "alerts", "notice"]) update(byId(id));
  const open = ({ key }) => {
    keepKey(key);
    refresh(true);
  };
  update(byId("main"), form({ class: "card", id: "key-form" }, open,
    h("h2", "This server needs a key"),
    h("p.dim", "Give the editors' key, or ", code("RECSYS_API_KEY"), ". This tab keeps it until you close it."),
    h("div.fields", field("Key", { id: "key", name: "key", type: "password", autocomplete: "current-password", required: true }),
      h("button", "Open")),
    hasKey() && h("p.bad", "That is not the key.")));
  byId("key").select();
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") dismiss();
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  if (current().page === "items") byId("query")?.select();
  else location.hash = href("items");
});
addEventListener("refresh", ({ detail: done }) => refresh(true).then(done));
addEventListener("hashchange", () => refresh(true));
refresh(true);
