"""Titles and texts, and the similar items that they give."""

from hypothesis import strategies as st

from tests.stateful.frame import operation, settled

#: Items of their own, on which nobody acts, and words that no other item has.
PAGES = st.sampled_from([f"page-{number}" for number in range(4)])
WORDS = st.sampled_from(["", "quartz", "violin", "walrus"])


def pages(world):
    return world.model.more.setdefault("content", {})


@operation(15, item=PAGES, field=st.sampled_from(["title", "text"]), word=WORDS)
def describe(world, item, field, word):
    world.send("PATCH", f"/v1/items/{item}", json={field: word}).raise_for_status()
    pages(world).setdefault(item, {})[field] = word


@settled
def items_that_share_a_word_are_similar(world):
    words = {id: set(fields.values()) - {""} for id, fields in pages(world).items()}
    for id, own in words.items():
        reply = world.send("GET", f"/v1/items/{id}/similar", params={"source": "text"})
        found = {pick["id"] for pick in reply.json()["items"] if pick["source"] == "text"}
        assert found == {other for other, theirs in words.items() if own & theirs} - {id}
