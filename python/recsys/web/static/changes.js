// What was hidden and pinned lately, with a way to undo it.

import { get } from "./api.js";
import { h } from "./dom.js";
import { apply, opposite, wording } from "./edits.js";
import { moment } from "./format.js";
import { button, card, itemLink, nameOf, note, picture } from "./parts.js";
import { amend } from "./route.js";

const FIRST = 50;
const MOST = 1000;

export const load = ({ n = FIRST }) => get("changes", { n });

export const view = (changes, { n = FIRST }) =>
  card("changes", "Recent changes",
    changes.length ? h("ol.rows", changes.map(row)) : note("Nothing has been hidden here or pinned yet."),
    changes.length === Number(n) && n < MOST && button("Show more", () => amend({ n: MOST })));

function row(change) {
  const { item, time, after, undoable } = change;
  const [did, where] = wording(change);
  return h("li", { key: `${time} ${item.id}` }, picture(item),
    h("div.what", h("p", did, itemLink(item), where, after?.until && `, until ${moment(after.until)}`), h("small", moment(time))),
    undoable && button("Undo", () => apply(opposite(change)), { "aria-label": `Undo: ${did}${nameOf(item)}${where}` }));
}
