// The look-up page: a user's history, their list with its reasons, and a click that changes it.

import { call } from "./api.js";
import { bars, byId, fill, h, nameOf, note, share } from "./dom.js";
import { relative } from "./format.js";

const SOURCES = {
  embedding: "Fits their taste",
  rules: "Often follows what they chose",
  trending: "Trending now",
  tags: "Has tags they favour",
  text: "Reads like what they chose",
  baskets: "Often bought with what they chose",
  repeats: "They chose it before",
  hot: "Popular",
  new: "Just published",
};

const NEWCOMER = `visitor-${Math.random().toString(36).slice(2, 8)}`;

/** The last click made here: its user, the list before it, and what came of it. */
let click = null;
let shown = {};

export function suggest(users) {
  // Once: ids that moved with the traffic could not be clicked.
  if (byId("suggestions").childElementCount > 1) return;
  const link = (user, text) => h("a.chip.name", { href: `#${new URLSearchParams({ user })}` }, text);
  fill("suggestions", users.map((user) => link(user, user)), link(NEWCOMER, "a new visitor"));
}

export function showUser(user, lookup, now, refresh) {
  byId("found").hidden = !user;
  if (!user) return;
  if (click?.user !== user) click = null;
  shown = { user, lookup, refresh };
  const { page, history } = lookup;
  const hint = "Choose an item to post a real click for this user, and watch the list change.";
  const titled = (id) => nameOf(history.items.find((step) => step.id === id) ?? { id });
  fill("served", note(click?.outcome ?? hint),
    note([page.model ? `Model ${page.model}` : "No model yet", page.variant && `arm ${page.variant}`,
      page.degraded && "degraded"].filter(Boolean).join(" · ")));
  fill("picks", page.items.length ? page.items.map(pick) : note("There is nothing that they have not seen."));
  fill("removed", page.removed?.length > 0 && [
    h("h3", "Kept off this list"),
    h("div.chips", page.removed.slice(0, 12).map(({ id, reason }) =>
      h("span.chip", h("span.name", titled(id)), h("small", reason)))),
  ]);
  const interests = Object.entries(history.interests).sort((a, b) => b[1] - a[1]).slice(0, 6);
  fill("interests", interests.length ? bars(interests, (weight) => weight.toFixed(2)) : note("None known."));
  fill("history", history.items.length
    ? h("ol.steps", history.items.map((each) => step(each, now)))
    : note("No actions yet, so they get what is popular."));
}

function pick(item, place) {
  const signals = Object.entries(item.why ?? {});
  const sums = new Map();
  for (const [signal, part] of signals) {
    const source = shown.lookup.sources[signal] ?? signal;
    sums.set(source, (sums.get(source) ?? 0) + part);
  }
  const parts = [...sums].sort((a, b) => b[1] - a[1]);
  const total = parts.reduce((sum, [, part]) => sum + Math.max(part, 0), 0);
  const before = click?.before.indexOf(item.id);
  const moved = before === -1 ? "came in" : before > place && `▲ ${before - place}`;
  const signed = ([name, part]) => `${name} ${part < 0 ? "−" : "+"}${Math.abs(part).toFixed(2)}`;
  return h("li", h("button.pick", { value: item.id, title: signals.map(signed).join("\n") },
    h("span.place", place + 1),
    h("span.what",
      h("span.title", h("span.name", { dir: "auto" }, nameOf(item)), moved && h("span.moved", moved)),
      h("span.why", h(`span.dot.${item.source}`, SOURCES[item.source] ?? item.source),
        h("small", parts.map(signed).join("  ")))),
    h("span.parts", parts.map(([name, part]) => share(h(`i.${name}`, { title: name }), part, total)))));
}

const step = (each, now) =>
  h("li", h("span.name", { title: each.id, dir: "auto" }, nameOf(each)),
    h("small", [each.action, each.value].join(" ").trim(), " · ", relative(each.time, now)));

byId("picks").addEventListener("click", async (event) => {
  const item = event.target.closest("button")?.value;
  if (item === undefined) return;
  const { user, lookup: { page, channels }, refresh } = shown;
  const before = page.items.map(({ id }) => id).filter((id) => id !== item);
  const channel = Object.hasOwn(channels, item) ? channels[item] : undefined;
  const began = performance.now();
  let outcome;
  byId("picks").inert = true;
  try {
    const { applied } = await call("v1/events?wait=true", { user, item, channel });
    outcome = applied
      ? `The click was applied in ${Math.round(performance.now() - began)} ms.`
      : "The click is in the log, and the list changes once the dataflows read it.";
  } catch (error) {
    outcome = `The click may not have been logged. ${error.message}`;
  }
  click = { user, before, outcome };
  await refresh();
  byId("picks").inert = false;
});
