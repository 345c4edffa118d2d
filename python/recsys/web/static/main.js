// Which page shows, and the loop that keeps it fresh.

import { Locked, call, hasKey, keepKey } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { concerns, showOverview } from "./overview.js";
import { showUser, suggest } from "./user.js";

let channelPage = 0;
let seconds = 2;
let timer;
let turn = 0;

/** The id on the look-up page, "" before one is chosen, and null on the overview. */
const chosenUser = () => new URLSearchParams(location.hash.slice(1)).get("user");

function show(page) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== page;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.id === `to-${page}` ? "page" : null;
  }
}

function report(state, text, alerts) {
  byId("state").className = state;
  fill("state", text);
  fill("alerts", alerts.map((alert) => h("p.alert", alert)));
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const user = chosenUser();
  try {
    const [overview, lookup] = await Promise.all([
      call(`dashboard/overview?page=${channelPage}`),
      user && call(`dashboard/users/${encodeURIComponent(user)}`),
    ]);
    if (mine !== turn) return;
    seconds = overview.refresh_seconds;
    channelPage = overview.channels.page;
    if (user === null) showOverview(overview);
    else showUser(user, lookup, overview.time, refresh);
    suggest(overview.users);
    show(user === null ? "overview" : "user");
    const alerts = concerns(overview);
    const clock = new Date(overview.time * 1000).toLocaleTimeString("en-GB");
    report(alerts.length ? "warn" : "good", `${alerts.length ? "Degraded" : "Live"} · ${clock}`, alerts);
  } catch (error) {
    if (mine !== turn) return;
    if (error instanceof Locked) return askForKey();
    if (user !== null) show("user");
    report("bad", "Not live", [error.message]);
  }
  timer = setTimeout(refresh, seconds * 1000);
}

function askForKey() {
  show("locked");
  report("", "", []);
  byId("key-refused").hidden = !hasKey();
  byId("key").select();
}

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

function turnPage(step) {
  channelPage += step;
  refresh();
}

function navigated() {
  byId("user-id").value = chosenUser() ?? "";
  byId("found").hidden = true;
  refresh();
}

onSubmit("key-form", () => {
  keepKey(byId("key").value);
  refresh();
});
onSubmit("user-form", () => (location.hash = new URLSearchParams({ user: byId("user-id").value })));
byId("earlier").addEventListener("click", () => turnPage(-1));
byId("later").addEventListener("click", () => turnPage(1));
addEventListener("hashchange", navigated);
navigated();
