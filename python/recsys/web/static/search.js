// Searching the catalogue.

import { asProblem, get } from "./api.js";
import { byId, h } from "./dom.js";
import { hideButton } from "./edits.js";
import { plural } from "./format.js";
import { button, form, itemRow, note } from "./parts.js";
import { amend } from "./route.js";

const MOST = 1000;
let typing;

/** Results that moved with the traffic could not be chosen. */
export const still = true;

export const load = (params) => get("search", params).catch(asProblem);

function search() {
  clearTimeout(typing);
  amend({ q: byId("query").value, hidden: byId("only-hidden").checked, n: null });
}

function searchSoon() {
  clearTimeout(typing);
  typing = setTimeout(() => byId("query") && search(), 150);
}

export const view = ({ items = [], total, problem }, { q = "", hidden }) =>
  h("section.card",
    form({ class: "fields", role: "search", oninput: searchSoon }, search,
      h("input#query", {
        type: "search", value: q, maxlength: 512, autocomplete: "off", "data-first": true,
        placeholder: "Title, id, tag or channel", "aria-label": "Search the catalogue",
      }),
      h("label.check", h("input#only-hidden", { type: "checkbox", checked: Boolean(hidden) }), "Only hidden")),
    h("p.note#found", { role: "status" },
      problem ?? (total ? `${plural(total, "item")}, the most popular first` : "No item matches.")),
    h("ol.rows#results", items.map((item) => itemRow(item, item.title && h("small", item.id), hideButton(item)))),
    items.length < total && (items.length < MOST
      ? button("Show more", () => amend({ n: Math.min(3 * items.length, MOST) }))
      : note("Add a word to reach the others.")));
