// Calls to our own server, with the key if there is one.

export class Locked extends Error {}

const STORED = "recsys-key";

export const hasKey = () => sessionStorage.getItem(STORED) !== null;
export const keepKey = (key) => sessionStorage.setItem(STORED, key.trim());
export const forgetKey = () => sessionStorage.removeItem(STORED);

/** A query string, without the values that are empty. */
export const query = (values) =>
  String(new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0)));

export const get = (route, values = {}) => call(`${route}?${query(values)}`);
export const put = (route, body) => call(route, { method: "PUT", body: JSON.stringify(body) });

/** For `catch`, where a form must stay on the page so that a wrong value can be corrected. */
export function asProblem(error) {
  if (!error.status) throw error;
  return { problem: error.message };
}

async function call(route, sending) {
  const headers = { "content-type": "application/json" };
  if (hasKey()) {
    // A header holds bytes, and the server compares UTF-8.
    const bytes = new TextEncoder().encode(sessionStorage.getItem(STORED));
    headers.authorization = `Bearer ${String.fromCharCode(...bytes)}`;
  }
  let reply, answer;
  try {
    reply = await fetch(`dashboard/${route}`, { headers, signal: AbortSignal.timeout(10000), ...sending });
    answer = await reply.json();
  } catch {
    throw new Error("The server does not answer.");
  }
  if (reply.status === 401) throw new Locked("The key is no longer accepted.");
  if (!reply.ok) throw Object.assign(new Error(answer.error), { status: reply.status });
  return answer;
}
