// Building the page, and the one way to change it. Every string becomes a text node, so none can be markup.

export const byId = (id) => document.getElementById(id);

const SVG = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "oninput", "onsubmit"];

/**
 * `h("li.row#first", { key, title, onclick }, ...children)`. What is null or false is left out.
 * `key` tells `update` which element is which, and `share`, from 0 to 1, is drawn as a bar.
 */
export function h(selector, ...children) {
  const [kind, id] = selector.split("#");
  const [tag, ...classes] = kind.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { key, share, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  if (share !== undefined) element.style.setProperty("--share", (share > 0 ? share : 0).toFixed(3));
  for (const [name, value] of Object.entries({ id, "data-key": key, ...attributes })) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const isPresent = (value) => value != null && value !== false;
const present = (children) => children.flat(Infinity).filter(isPresent);

/**
 * Make `target` hold these children, changing only what differs. Typed text, open details, the
 * focus and the selection stay. A row that is in use outlasts its data, dimmed, until it is left.
 */
export function update(target, ...children) {
  const selection = getSelection();
  const selected = selection.isCollapsed ? [] : [selection.anchorNode, selection.focusNode];
  patchChildren(target, [...h("div", children).childNodes], [document.activeElement, ...selected]);
}

const identity = (node) => [node.nodeName, node.id, node.classList?.[0], node.dataset?.key].join(" ");

function patchChildren(parent, fresh, used) {
  const old = [...parent.childNodes];
  const inUse = (node) => used.some((each) => node.contains(each));
  const spare = Map.groupBy(old, identity);
  const wanted = fresh.map((node) => {
    const match = spare.get(identity(node))?.shift();
    return match ? patch(match, node, used) : node;
  });
  for (const node of [...spare.values()].flat()) {
    if (node.nodeName === "LI" && node.dataset.key && inUse(node)) {
      node.classList.add("gone");
      wanted.splice(old.indexOf(node), 0, node);
    } else node.remove();
  }
  // Moving a node takes the focus from it, so the others move around the one in use.
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node !== next && node.parentNode === parent && inUse(node)) {
      while (node.previousSibling !== next) node.previousSibling.remove();
      next.remove();
      next = node;
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node, fresh, used) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || node.getAttribute(name) === value) continue;
    if (name === "style") node.style.cssText = value ?? "";
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
    if ((name === "value" || name === "checked") && !used.includes(node)) node[name] = fresh[name];
  }
  for (const name of HANDLERS) node[name] = fresh[name];
  patchChildren(node, [...fresh.childNodes], used);
  return node;
}
