// Every channel, quiet ones too, and the lists of the chosen one.

import { get } from "./api.js";
import { h } from "./dom.js";
import { rough, short } from "./format.js";
import { bars, card, itemLink, note, reading, tabs } from "./parts.js";
import { href } from "./route.js";

export async function load({ name }) {
  const names = await get("channels");
  const chosen = name ?? names[0];
  return { names, channel: chosen && (await get("channel", { name: chosen })) };
}

export const view = ({ names, channel }, _, { channels: { live, time } }) => [
  card("all-channels", "Channels", names.length
    ? tabs("Channels", names.map((name) => [name, href("channels", { name }), name === channel.name]))
    : note("None yet.")),
  channel && reading({ value: channel, live, time }, channelCard),
];

export function channelCard({ name, hot, trending }, live) {
  const list = (kind, picks, format) =>
    h(`div.${kind}`, h("h3", kind), picks.length
      ? bars(picks.map((pick) => [pick.id, itemLink(pick), pick.score]), format)
      : live && note("Nothing lately."));
  return h("section.card.channel", { key: name },
    h("h2", h("a", { href: href("channels", { name }) }, /^\d+$/.test(name) ? `Channel ${name}` : name)),
    list("hot", hot, short), list("trending", trending, rough));
}
