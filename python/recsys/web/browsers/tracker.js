// The recsys tracker: shows placements, and records what a visitor sees and does.
(() => {
  const script = document.currentScript;
  const base = script.src.replace(/\/recsys\.js.*/, "");
  const PREFIX = `recsys:${script.dataset.key}:`;
  const GUEST = `${PREFIX}guest`;
  const EVENT = `${PREFIX}event:`;
  // The server dates an event on arrival, so an old one is better dropped.
  const KEEP_MS = 3600e3;
  const BATCH = 50;

  let agreed = false;
  let signIn = null; // Gets a logged-in user's token from the site.
  let token = null; // A promise of the current token, or of null.
  let sending = Promise.resolve();
  let timer = 0;
  let pause = 1000;
  const shown = new Map(); // Element -> what fills it again.
  const memory = new Map();

  // Browsers that block storage throw on any use of it.
  const stored = (use, otherwise) => {
    try {
      return use(localStorage);
    } catch {
      return otherwise;
    }
  };
  const read = (key) => memory.get(key) ?? stored((s) => s.getItem(key));
  const write = (key, value) => stored((s) => !s.setItem(key, value)) || memory.set(key, value);
  const remove = (key) => (memory.delete(key), stored((s) => s.removeItem(key)));
  const keys = (prefix) =>
    [...memory.keys(), ...stored(Object.keys, [])].filter((key) => key.startsWith(prefix)).sort();

  function call(path, user, body) {
    const headers = { Authorization: `Bearer ${script.dataset.key}` };
    if (user) headers["Recsys-User"] = user;
    if (!body) return fetch(base + path, { headers });
    headers["Content-Type"] = "application/json";
    return fetch(base + path, { method: "POST", headers, body: JSON.stringify(body), keepalive: true });
  }

  async function getToken() {
    const guest = read(GUEST);
    if (signIn) {
      await flush(); // So that the merge finds the guest's last events.
      // A guest who cannot be merged must not keep the user from logging in.
      const user = await Promise.resolve(signIn(guest || undefined)).catch(() => signIn());
      remove(GUEST);
      return user;
    }
    if (guest) return guest;
    const reply = await call("/v1/guests", null, {});
    if (!reply.ok) throw new Error(`recsys: ${reply.status}`);
    const made = (await reply.json()).token;
    if (agreed && !read(GUEST)) write(GUEST, made); // Another tab may have been first.
    return read(GUEST);
  }

  // Null without consent. Waits a turn, so that a page may make its calls in any order.
  async function currentToken() {
    await 0;
    if (!agreed) return null;
    const mine = (token ??= getToken().catch((error) => {
      console.warn(error);
      token = null;
    }));
    const found = await mine;
    return agreed ? found : null;
  }

  // A token that the server refuses has expired, or the site's keys have changed.
  function refused(user) {
    if (read(GUEST) === user) remove(GUEST);
    token = null;
  }

  // Each event has its own key and id, so tabs never overwrite each other and a retry counts once.
  function queue(user, event) {
    const id = crypto.getRandomValues(new Uint32Array(3)).join("-");
    write(`${EVENT}${Date.now()}:${id}`, JSON.stringify([user, Date.now(), { ...event, id }]));
    timer ||= setTimeout(flush, event.action === "exposure" ? 500 : 0);
  }

  // Whether the events are settled: taken, or refused for good.
  async function post(batch) {
    const [user] = batch[0][1];
    const reply = await call("/v1/events?wait=true", user, batch.map(([, [, , event]]) => event));
    if (reply.status === 429 || reply.status >= 500) return false;
    if (reply.status === 401) refused(user);
    else if (!reply.ok && batch.length > 1) {
      // One bad event must not cost the others.
      return (await Promise.all(batch.map((one) => post([one])))).every(Boolean);
    } else if (!reply.ok) console.warn("recsys:", (await reply.json()).error);
    for (const [key] of batch) remove(key);
    return true;
  }

  async function send() {
    while (agreed) {
      const waiting = keys(EVENT).map((key) => [key, JSON.parse(read(key))]);
      const fresh = waiting.filter(([key, entry]) => {
        if (entry && Date.now() - entry[1] < KEEP_MS) return true;
        remove(key);
      });
      if (!fresh.length) return;
      const batch = fresh.filter(([, [user]]) => user === fresh[0][1][0]).slice(0, BATCH);
      if (!(await post(batch).catch(() => false))) {
        timer ||= setTimeout(flush, (pause = Math.min(2 * pause, 60e3)) * (0.5 + Math.random()));
        return;
      }
      pause = 1000;
    }
  }

  function flush() {
    clearTimeout(timer);
    timer = 0;
    return (sending = sending.then(send));
  }

  function card(item) {
    const { url, image, price } = item.properties ?? {};
    const web = (text) => typeof text === "string" && /^(https?:|\/)/i.test(text);
    const add = (tag, fields) => link.appendChild(Object.assign(document.createElement(tag), fields));
    const link = Object.assign(document.createElement("a"), { className: "recsys-item" });
    if (web(url)) link.href = url;
    if (web(image)) add("img", { src: image, alt: "", loading: "lazy" });
    add("span", { className: "recsys-title", textContent: item.title ?? item.id });
    const amount = price?.toLocaleString(undefined, { minimumFractionDigits: price % 1 ? 2 : 0 });
    if (amount) add("span", { className: "recsys-price", textContent: amount });
    return link;
  }

  async function list(placement, { items, vars = {}, cursor } = {}) {
    const query = new URLSearchParams(Object.entries(vars).map(([name, v]) => [`var.${name}`, v]));
    for (const item of items ?? []) query.append("items", item);
    if (cursor) query.set("cursor", cursor);
    const path = `/v1/placements/${encodeURIComponent(placement)}?${query}`;
    let user = await currentToken();
    // The list should reflect the last click, but not wait long for it.
    await Promise.race([flush(), new Promise((done) => setTimeout(done, 300))]);
    let reply = await call(path, user);
    if (reply.status === 401 && user) {
      refused(user);
      reply = await call(path, (user = await currentToken()));
    }
    const page = await reply.json();
    if (!reply.ok) throw new Error(`recsys: ${page.error}`);
    return [page, user];
  }

  function show(target, placement, options = {}) {
    const element = typeof target === "string" ? document.querySelector(target) : target;
    let observer;
    let turn = 0;

    async function fill() {
      const mine = ++turn;
      const [page, user] = await list(placement, options);
      if (mine !== turn || shown.get(element) !== fill) return page;
      const nodes = new Map(page.items.map((item) => [(options.render ?? card)(item), item.id]));
      const unseen = new Set(nodes.keys());
      const note = (node, action) => {
        const event = { item: nodes.get(node), action, placement, request_id: page.request_id };
        if (agreed && user) queue(user, event);
      };
      const seen = (node) => unseen.delete(node) && note(node, "exposure");
      observer?.disconnect();
      observer = new IntersectionObserver(
        (entries) => entries.forEach((each) => each.intersectionRatio >= 0.5 && seen(each.target)),
        { threshold: 0.5 },
      );
      for (const node of nodes.keys()) {
        const click = (event) => event.button < 2 && (seen(node), note(node, "click"), flush());
        node.addEventListener("click", click);
        node.addEventListener("auxclick", click);
        observer.observe(node);
      }
      element.replaceChildren(...nodes.keys());
      return page;
    }

    shown.set(element, fill);
    return fill();
  }

  function refresh() {
    for (const [element, fill] of shown) {
      if (element.isConnected) fill().catch(console.warn);
      else shown.delete(element);
    }
  }

  function restart() {
    token = null;
    refresh();
    return currentToken().then(flush);
  }

  window.recsys = {
    show,
    refresh,
    async track(action, item, fields) {
      const user = await currentToken();
      if (user) queue(user, { ...fields, action, item: String(item) });
    },
    // The guest's id, for the site's server to post a purchase under. It is inside the token.
    async guest() {
      const user = await currentToken();
      return user?.startsWith("g.") ? atob(user.split(".")[1]) : null;
    },
    consent(given) {
      const changed = agreed !== Boolean(given);
      agreed = Boolean(given);
      if (!agreed) keys(PREFIX).forEach(remove);
      return changed ? restart() : Promise.resolve();
    },
    login(getUserToken) {
      signIn = getUserToken;
      return restart();
    },
    logout() {
      signIn = null;
      return restart();
    },
  };
  addEventListener("pagehide", flush);
  addEventListener("online", flush);
})();
