// Why an item is on a list or off it, in words.

import { h } from "./dom.js";
import { itemLink } from "./parts.js";

/** For each source: its name in the parts of a score, and a reason when no one item is the cause. */
const SOURCES = new Map(Object.entries({
  embedding: ["taste", "Fits their taste"],
  rules: ["often next", "Often follows what they chose"],
  baskets: ["bought together", "Often bought with what they chose"],
  repeats: ["chosen before", "They chose it before"],
  tags: ["tags", "Has tags they favour"],
  text: ["wording", "Reads like what they chose"],
  trending: ["trending", "Trending now"],
  hot: ["popular", "Popular"],
  popular: ["popular", "Among the most popular of the last days"],
  new: ["new", "Just published"],
  pin: ["pin", "Pinned by an editor"],
}));

const VERBS = new Map(Object.entries({
  bought: "purchase buy order transaction",
  clicked: "click",
  viewed: "view view_item page_view pageview",
  watched: "watch",
  played: "play",
  read: "read",
  liked: "like upvote thumbs_up",
  rated: "rate rated rating review",
  saved: "collect favorite favourite bookmark add_to_wishlist",
  shared: "share",
  "added to their cart": "cart add_to_cart addtocart",
}).flatMap(([verb, actions]) => actions.split(" ").map((action) => [action, verb])));

const REMOVALS = {
  not_seen: "they have not seen it",
  not_in_catalogue: "not in the catalogue",
  unpublished: "not yet published",
  channel: "in another channel",
  tag: "lacks the tag",
  distinct: "too like another on the list",
  max_per_tag: "enough with its tag",
  max_per_channel: "enough from its channel",
  max_shows: "shown too often",
  boost: "passed by boosted items",
  pin: "pushed off by a pin",
  unknown: "pinned, but not in the catalogue",
};

export function whyOn({ item, source, because }) {
  const verb = VERBS.get(because?.action) ?? "chose";
  if (!because) return SOURCES.get(source)?.[1] ?? source;
  if (because.id === item.id) return `Because they ${verb} it before`;
  return [because.action ? `Because they ${verb} ` : "Goes with ", itemLink(because)];
}

export const whyOff = ({ reason, term }) => (term ? `fails the filter ${term}` : REMOVALS[reason] ?? reason);

/** Each source's share of what speaks for the item, as a bar and in words. */
export function shares({ parts }) {
  const positive = Object.entries(parts).filter(([name, part]) => part > 0 && name !== "baseline");
  const total = positive.reduce((sum, [, part]) => sum + part, 0);
  const ranked = positive.map(([name, part]) => [name, part / total]).sort((a, b) => b[1] - a[1]);
  const words = ranked.filter(([, share]) => share >= 0.05)
    .map(([name, share]) => `${SOURCES.get(name)?.[0] ?? name} ${Math.round(100 * share)}%`.replaceAll(" ", "\u00a0"));
  return ranked.length > 0 && h("div.shares",
    h("span.parts", ranked.map(([name, share]) => h(`i.${name}`, { share }))), h("small", words.join(" · ")));
}
