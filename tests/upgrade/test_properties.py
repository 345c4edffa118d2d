"""The items that release 0.1.0 stored take properties, text and vectors."""

from tests.upgrade.installation import HIDDEN_ITEM, USERS


def test_old_items_take_properties_and_keep_them_through_a_rebuild(installation):
    api, site = installation.api, installation.site
    before = api.read("/v1/items/item-7")
    assert (before["text"], before["vector"], before["properties"]) == (None, None, {})
    added = {"text": "Warm", "vector": [0.1, 0.2], "properties": {"price": 4.99}}
    for item in "item-7", HIDDEN_ITEM:
        api.patch(f"/v1/items/{item}", json=added).raise_for_status()

    def check():
        assert api.read("/v1/items/item-7") == before | added
        assert api.recommended(USERS[0], filter="price < 5", seen="allow") == ["item-7"]
        assert len(api.recommended(USERS[0], filter="price IS NULL")) == 10

    check()
    installation.run_dataflows()  # The archive now has files with and without the new columns.
    site.redis.flushdb()
    site.recsys("rebuild")
    api.server.stop()
    api.start(ready=False)
    check()
