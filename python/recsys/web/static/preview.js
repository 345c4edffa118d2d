// Any placement as any user would get it now, with reasons. Looking logs nothing.

import { asProblem, get } from "./api.js";
import { h } from "./dom.js";
import { unpinButton } from "./edits.js";
import { moment, relative } from "./format.js";
import { bars, button, card, field, form, itemLink, itemRow, note, tabs } from "./parts.js";
import { shares, whyOff, whyOn } from "./reasons.js";
import { amend, href } from "./route.js";

const PLAIN = { name: "", list: "recommendations" };
const NEWCOMER = "a new visitor";
const ACTIONS = 20;
const MOST_A_CALL = 1000;
/** Chosen once: ids that moved with the traffic could not be clicked. */
let suggested = [];

export async function load({ actions = ACTIONS, ...params }, { editor }) {
  const placements = [PLAIN, ...(await get("definitions"))];
  const chosen = placements.find(({ name }) => name === params.placement) ?? PLAIN;
  const [preview, history] = await Promise.all([
    (params.items || !needsItems(chosen)) && get("preview", params).catch(asProblem),
    params.user && !editor && historyOf(params.user, Number(actions)).catch(asProblem),
  ]);
  return { params, placements, chosen, preview, history };
}

const needsItems = ({ list }) => list === "similar" || list === "together";

async function historyOf(user, count, cursor) {
  const page = await get(`users/${encodeURIComponent(user)}`, { n: Math.min(count, MOST_A_CALL), cursor });
  if (!page.cursor || count <= MOST_A_CALL) return page;
  const rest = await historyOf(user, count - MOST_A_CALL, page.cursor);
  return { ...rest, items: [...page.items, ...rest.items] };
}

export function view({ params, placements, chosen, preview, history }, _, { users, time, editor }) {
  if (!suggested.length) suggested = users;
  const { user, items } = params;
  const to = (changes) => href("preview", { ...params, actions: null, ...changes });
  const look = (values) => (location.hash = to(values));
  const side = [
    preview?.pins?.length > 0 && card("pinned", "Pins", h("ol.rows", preview.pins.map((each) => pinRow(each, chosen.name, preview.list)))),
    preview?.list?.removed.length > 0 && card("removed", "Kept off this list", removals(preview.list.removed)),
    history && !editor && card("history", "History", history.problem ? unknown() : actionsOf(history, time)),
  ].filter(Boolean);
  return [
    h("section.card",
      tabs("Placement", placements.map(({ name }) => [name || "Recommendations", to({ placement: name }), name === chosen.name])),
      form({ class: "fields" }, look,
        field("User id", { name: "user", value: user, placeholder: NEWCOMER, maxlength: 512 }),
        (needsItems(chosen) || items || names(chosen).includes("item")) &&
          field("Item ids", { name: "items", value: items, placeholder: "42,43" }),
        names(chosen).filter((name) => name !== "user" && name !== "item").map((name) =>
          field(`$${name}`, { name: `var.${name}`, value: params[`var.${name}`], placeholder: chosen.var?.[name] })),
        h("button", "Preview")),
      suggested.length > 0 && h("div.chips", h("small", "Active lately"),
        suggested.map((each) => h("a.chip", { href: to({ user: each }) }, each)))),
    h(`div.halves.${side.length ? "uneven" : "single"}`, card("picks", `For ${user || NEWCOMER}`, listOf(preview)), h("div.side", side)),
  ];
}

/** The variables that a placement's SQL names. */
const names = ({ filter, boost }) => [...new Set(`${filter} ${boost}`.match(/(?<=\$)\w+/g))];

const unknown = () => h("p.unknown", h("b", "Unknown"), " · Redis cannot be read");

function listOf(preview) {
  if (!preview) return note("Give the id of the item on view, or the ids in the cart.");
  if (preview.problem) return h("p.bad", preview.problem);
  const { picks, model, variant, degraded } = preview.list;
  return [
    note([model ? `Model ${model}` : "No model", variant && `arm ${variant}`].filter(Boolean).join(" · ")),
    degraded && h("p.note.warn", "Redis or a source failed, so this list is less personal than it should be."),
    picks.length
      ? h("ol.rows.ranked", picks.map((pick) => itemRow(pick.item, h(`p.why.dot.${pick.source}`, whyOn(pick)), shares(pick))))
      : note("The list is empty."),
  ];
}

function pinRow({ item, pin }, placement, { removed }) {
  const refused = removed.find((each) => each.item.id === item.id);
  const detail = h("small", `position ${pin.position}`, pin.until && `, until ${moment(pin.until)}`,
    refused && h("span.warn", ` · not shown: ${whyOff(refused)}`));
  return itemRow(item, detail, unpinButton(item, placement, pin));
}

function removals(all) {
  const list = (some) => h("ol.steps", some.map((each) => h("li", { key: each.item.id }, itemLink(each.item), h("small", whyOff(each)))));
  const { seen = [], others = [] } = Object.groupBy(all, ({ reason }) => (reason === "seen" ? "seen" : "others"));
  return [list(others), seen.length > 0 && h("details", h("summary", `${seen.length} already seen`), list(seen))];
}

function actionsOf({ items, interests, cursor }, now) {
  const strongest = Object.entries(interests).sort((a, b) => b[1] - a[1]).slice(0, 5);
  const step = (each) =>
    h("li", { key: [each.id, each.action, each.time].join(" ") }, itemLink(each),
      h("small", [each.action, each.value].join(" ").trim(), " · ", relative(each.time, now)));
  return [
    strongest.length > 0 && [h("h3", "Strongest interests"), bars(strongest.map(([tag, weight]) => [tag, tag, weight]), (weight) => weight.toFixed(2))],
    items.length ? [h("h3", "Actions"), h("ol.steps", items.map(step))] : note("No actions yet, so they get what is popular."),
    cursor && button("Show older actions", () => amend({ actions: 4 * items.length })),
  ];
}
