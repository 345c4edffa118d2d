// The address after `#` names the page and its parameters, as in `#item?id=42`.

import { query } from "./api.js";

export function current() {
  const [, page, search] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { page, params: Object.fromEntries(new URLSearchParams(search)) };
}

export const href = (page, params = {}) => `#${page}?${query(params)}`.replace(/\?$/, "");

/** Load the page's data again. Resolves once it is shown. */
export const refresh = () => new Promise((done) => dispatchEvent(new CustomEvent("refresh", { detail: done })));

/** Change some of the page's parameters, without a new entry in the browser's history. */
export function amend(changes) {
  const { page, params } = current();
  history.replaceState(null, "", href(page, { ...params, ...changes }));
  return refresh();
}
