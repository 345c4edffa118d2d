// Building the page. Every string becomes a text node, so none can be markup.

export const byId = (id) => document.getElementById(id);

/** `h("li.row.new", { title }, ...children)`. Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(3).filter((child) => child != null && child !== false);

/** Replace an element's content, unless it is the same: that keeps a selection and the focus. */
export function fill(id, ...children) {
  const target = byId(id);
  const fresh = target.cloneNode();
  fresh.append(...present(children));
  if (!fresh.isEqualNode(target)) target.replaceChildren(...fresh.childNodes);
}

/** Sets `--share`, which the style sheet draws as a bar. */
export function share(element, part, whole) {
  element.style.setProperty("--share", (whole > 0 ? Math.max(part, 0) / whole : 0).toFixed(3));
  return element;
}

/** Rows of `[label, value]`, each with a bar against the greatest. */
export function bars(rows, format) {
  const most = Math.max(...rows.map(([, value]) => value));
  const row = ([label, value]) =>
    h("li", h("span.name", { title: label, dir: "auto" }, label), h("span.figure", format(value)));
  return h("ol.bars", rows.map((each) => share(row(each), each[1], most)));
}

export function table(heads, rows) {
  const cells = (tag, values) => h("tr", values.map((value) => h(tag, value)));
  return h("table", h("thead", cells("th", heads)), h("tbody", rows.map((row) => cells("td", row))));
}

export const note = (...children) => h("p.note", ...children);
export const code = (text) => h("code", text);
export const nameOf = (item) => item.title || item.id;
