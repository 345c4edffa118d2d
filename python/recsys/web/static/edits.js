// Hiding and pinning, and the notice that says what happened and offers to undo it.

import { put } from "./api.js";
import { byId, h, update } from "./dom.js";
import { button, nameOf } from "./parts.js";
import { refresh } from "./route.js";

/** A change is `{ item, placement, before, after }`: with a placement two pins or nulls, else two booleans. */
export const opposite = (change) => ({ ...change, before: change.after, after: change.before });

/** What a change does, as the words before and after the item's title. */
export function wording({ placement, before, after }) {
  if (!placement) return [after ? "Hid " : "Unhid ", ""];
  if (!after) return ["Unpinned ", ` from ${placement}`];
  return [before ? "Moved " : "Pinned ", ` to position ${after.position} of ${placement}`];
}

export async function apply(change) {
  const { item, placement, after } = change;
  try {
    const { everywhere } = placement
      ? await put("pin", { placement, item: item.id, position: after?.position, until: after?.until })
      : await put("hidden", { item: item.id, hidden: after });
    const delay = everywhere ? "" : " Other servers follow once Redis is back.";
    notify("", `${wording(change).join(`“${nameOf(item)}”`)}.${delay}`, button("Undo", () => apply(opposite(change))));
  } catch (error) {
    notify("bad", `${error.status < 500 ? "Not changed" : "It may not have changed"}: ${error.message}`);
  }
  await refresh();
  // The button that was pressed may have gone with the change.
  if (document.activeElement.matches("body, .gone *")) {
    byId("notice").querySelector("button").focus();
    await refresh();
  }
}

export const dismiss = () => update(byId("notice"));

function notify(tone, text, undo) {
  update(byId("notice"), h(`p.${tone}`, text), undo, button("×", dismiss, { key: "close", "aria-label": "Dismiss" }));
}

export function hideButton(item) {
  const hidden = item.absent === "hidden";
  const label = hidden ? "Unhide" : "Hide";
  return button(label, () => apply({ item, before: hidden, after: !hidden }), { "aria-label": `${label} ${nameOf(item)}` });
}

export const unpinButton = (item, placement, pin) =>
  button("Unpin", () => apply({ item, placement, before: pin, after: null }),
    { "aria-label": `Unpin ${nameOf(item)} from ${placement}` });
