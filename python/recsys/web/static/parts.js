// The pieces that pages are made of.

import { h } from "./dom.js";
import { clock, day } from "./format.js";
import { href } from "./route.js";

export const note = (...children) => h("p.note", ...children);
export const code = (text) => h("code", text);
export const nameOf = (item) => item.title || item.id;
export const itemLink = (item) => h("a.name", { href: href("item", { id: item.id }), dir: "auto" }, nameOf(item));
export const card = (id, title, ...children) => h(`section.card#${id}`, h("h2", title), children);

/** The second click of a double click does nothing: by then the button may mean the opposite. */
export const button = (label, action, attributes = {}) =>
  h("button.quiet", { type: "button", onclick: (event) => event.detail > 1 || action(), ...attributes }, label);

/** Calls `action` with the fields' values by name. */
export function form(attributes, action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action(Object.fromEntries(new FormData(event.target)));
  };
  return h("form", { ...attributes, onsubmit }, children);
}

export const field = (label, attributes) =>
  h("label", h("span", label), h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes }));

export const tabs = (label, choices) =>
  h("nav.tabs", { "aria-label": label }, choices.map(([text, to, chosen]) =>
    h("a", { key: text, href: to, "aria-current": chosen && "true" }, text)));

export const picture = (item) =>
  item.image ? h("img.picture", { src: item.image, alt: "", loading: "lazy" }) : h("span.picture.blank");

/** A row for an item: its image and title, `detail` below them, and `more` at the end. */
export const itemRow = (item, detail, ...more) =>
  h("li", { key: item.id }, picture(item),
    h("div.what", h("p.title", itemLink(item), item.absent && h("span.badge", item.absent)), detail), more);

/** Rows of `[key, label, value]`, each with a bar against the greatest. */
export function bars(rows, format) {
  const most = Math.max(...rows.map(([, , value]) => value));
  return h("ol.bars", rows.map(([key, label, value]) =>
    h("li", { key, share: value / most }, h("span.label", label), h("span.figure", format(value)))));
}

export function table(heads, rows) {
  const cells = (tag, values) => h("tr", values.map((value) => h(tag, value)));
  return h("div.scrolls", { tabindex: 0 },
    h("table", h("thead", cells("th", heads)), h("tbody", rows.map((row) => cells("td", row)))));
}

/** A column for each day, under the total. A value of null has no column. */
export function chart({ name, total, days, values, format, tone }) {
  const most = Math.max(0, ...values);
  const text = (value) => (value === null ? "–" : format(value));
  return h(`figure.chart.${tone}`, { key: name, "data-name": name },
    h("figcaption", h("span", name), h("b", text(total)), most > 0 && h("small", `best day ${format(most)}`)),
    h("div.columns", { role: "img", "aria-label": `${name} by day` },
      values.map((value, at) => h("i", { share: value / (most || 1), title: `${day(days[at])}: ${text(value)}` }))),
    h("p.axis", h("small", day(days[0])), h("small", "today")));
}

export const lastRead = ({ time }) => (time ? `last read ${clock(time)}` : "no current reading");

/** `show(value)` while a reading is live. Otherwise "Unknown", over what was last known, dimmed. */
export function reading(found, show) {
  return [
    !found.live && h("p.unknown", h("b", "Unknown"), ` · ${lastRead(found)}`),
    found.value !== null && h(`div.reading.${found.live ? "" : "stale"}`, show(found.value, found.live)),
  ];
}
