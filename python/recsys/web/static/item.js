// One item: what the catalogue says of it, its pins, its figures and its neighbours.

import { get } from "./api.js";
import { h } from "./dom.js";
import { apply, hideButton, unpinButton } from "./edits.js";
import { moment, sum, whole } from "./format.js";
import { card, chart, field, form, itemRow, nameOf, note, picture, reading } from "./parts.js";
import { href } from "./route.js";

export const load = ({ id }) => get("item", { id });

export const view = ({ item, entry, days, figures, similar, together, pins }) => [
  h("section.card.head", picture(item),
    h("div.what", h("h2.title", { dir: "auto" }, nameOf(item), item.absent && h("span.badge", item.absent)),
      note(item.absent ? "It is on no list, even where it is pinned." : "Lists may show it.")),
    hideButton(item)),
  h("div.halves",
    card("pins", "Pins", Object.keys(pins).length
      ? Object.entries(pins).map(([placement, all]) => pinForm(item, placement, all))
      : note("The settings have no placements to pin it in.")),
    card("properties", "Properties", properties(entry ?? { id: item.id }), !entry && note("It is known only from events."))),
  card("figures", `Events in the last ${days.length} days`, reading(figures, (byAction, live) => {
    const charts = Object.entries(byAction).map(([name, values]) =>
      chart({ name, days, values, total: sum(values), format: whole, tone: "blue" }));
    return charts.length ? h("div.charts", charts) : live && note("None.");
  })),
  h("div.halves", neighbours("similar", "Similar items", similar), neighbours("together", "Goes together with", together)),
];

const neighbours = (id, title, items) =>
  card(id, title, items.length ? h("ol.rows", items.map((item) => itemRow(item))) : note("None known."));

function pinForm(item, placement, pins) {
  const before = pins.find((pin) => pin.item === item.id) ?? null;
  let free = 1;
  while (pins.some((pin) => pin.position === free)) free++;
  const pin = ({ position, until }) =>
    apply({ item, placement, before, after: { position: Number(position), until: until ? new Date(until) / 1000 : null } });
  return form({ class: "fields pin", key: placement, "aria-label": `Pin in ${placement}` }, pin,
    h("p.where", h("a", { href: href("preview", { placement }) }, placement),
      h(`small.${before ? "good" : ""}`, before ? `pinned at ${before.position}` : "not pinned")),
    field("Position", { name: "position", type: "number", min: 1, max: 1000, required: true, value: before?.position ?? free }),
    field("Until, if ever", { name: "until", type: "datetime-local", value: before?.until && localTime(before.until) }),
    h("button", before ? "Move" : "Pin"),
    before && unpinButton(item, placement, before));
}

function localTime(time) {
  const offset = new Date(time * 1000).getTimezoneOffset() * 60;
  return new Date((time - offset) * 1000).toISOString().slice(0, 16);
}

function properties({ id, channels, tags, published, expires, text, vector, properties = {} }) {
  const when = (time) => time && moment(new Date(time) / 1000);
  const fields = { id, channels, tags, published: when(published), expires: when(expires), text };
  const all = [...Object.entries(fields), ["vector", vector && `${vector.length} numbers`], ...Object.entries(properties)];
  return h("dl", all.filter(([, value]) => value != null && value.length !== 0).map(([name, value]) =>
    [h("dt", name), h("dd", { dir: "auto" }, [value].flat().join(", "))]));
}
