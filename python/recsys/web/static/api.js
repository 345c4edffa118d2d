// Calls to our own server, with the key if there is one.

export class Locked extends Error {}

const STORED = "recsys-key";

export const hasKey = () => sessionStorage.getItem(STORED) !== null;
export const keepKey = (key) => sessionStorage.setItem(STORED, key.trim());

/** GET, or POST if there is a body. */
export async function call(path, body) {
  const headers = { "content-type": "application/json" };
  if (hasKey()) {
    // A header holds bytes, and the server compares UTF-8.
    const bytes = new TextEncoder().encode(sessionStorage.getItem(STORED));
    headers.authorization = `Bearer ${String.fromCharCode(...bytes)}`;
  }
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), 15000);
  let reply, answer;
  try {
    reply = await fetch(path, { headers, signal: abort.signal, ...sending });
    answer = await reply.json();
  } catch {
    throw new Error("The server does not answer. What you see is from before; trying again.");
  } finally {
    clearTimeout(timer);
  }
  if (reply.status === 401) throw new Locked();
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}
