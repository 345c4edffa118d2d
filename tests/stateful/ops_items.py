"""Edits and takedowns. No list may hold a removed item, at any moment."""

import httpx

from tests.stateful.frame import CHANNEL, ITEMS, invariant, operation, settled


@operation(25, item=ITEMS)
def put_item(world, item):
    title = f"Title {world.serial()}"
    world.send(
        "PUT", f"/v1/items/{item}", json={"title": title, "hidden": False}
    ).raise_for_status()
    world.model.titles[item] = title
    world.model.removed.pop(item, None)


@operation(15, item=ITEMS)
def edit_title(world, item):
    title = f"Title {world.serial()}"
    world.send("PATCH", f"/v1/items/{item}", json={"title": title}).raise_for_status()
    world.model.titles[item] = title


@operation(12, item=ITEMS)
def hide_item(world, item):
    world.send("PATCH", f"/v1/items/{item}", json={"hidden": True}).raise_for_status()
    world.model.removed.setdefault(item, "hidden")


@operation(8, item=ITEMS)
def delete_item(world, item):
    world.send("DELETE", f"/v1/items/{item}").raise_for_status()
    world.model.removed[item] = "deleted"


@invariant
def no_list_holds_a_removed_item(world):
    paths = [f"/v1/channels/{CHANNEL}/{name}" for name in ("hot", "new", "trending")]
    paths += ["/v1/popular", "/v1/items/item-0/similar", "/v1/users/newcomer/recommendations"]
    for path in [*paths, f"/v1/users/{world.model.user(world.serial() % 6)}/recommendations"]:
        try:
            reply = world.http.get(world.parts.url() + path, params={"n": 20})
        except httpx.TransportError:
            continue  # The API has just been killed.
        if reply.status_code not in (404, 503):
            served = {item["id"] for item in reply.raise_for_status().json()["items"]}
            assert not served & world.model.removed.keys(), path


@settled
def the_catalogue_is_the_models(world):
    model = world.model
    for item in model.titles.keys() | model.removed.keys():
        reply = world.send("GET", f"/v1/items/{item}")
        assert (reply.status_code == 404) == (model.removed.get(item) == "deleted"), item
        if reply.status_code != 404:
            found = reply.json()["title"], bool(reply.json()["hidden"])
            assert found == (model.titles.get(item), item in model.removed), item
