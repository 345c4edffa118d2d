"""What a user stored with release 0.1.0 opens with today's code, and gives the same answers."""

import math
from statistics import mean

import pytest

from recsys import Recommender
from tests.support.residue import traces
from tests.upgrade.installation import (
    CHANNELS,
    DELETED_ITEM,
    ERASED_USER,
    EXPIRED_ITEM,
    HIDDEN_ITEM,
    USERS,
)


def differences(now, then, place=""):
    """Where today's answer differs from the release's. It may have more fields, but no more rows.

    Whole numbers must be equal; others may differ in the last bits, as they do between CPUs.
    """
    if isinstance(now, dict) and isinstance(then, dict):
        for name in then:
            yield from differences(now.get(name, "missing"), then[name], f"{place}/{name}")
    elif isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        for number, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{place}[{number}]")
    elif isinstance(now, float) and isinstance(then, float) and not then.is_integer():
        if not math.isclose(now, then, abs_tol=1e-4):
            yield f"{place}: {now}, was {then}"
    elif now != then:
        yield f"{place}: {now!r:.300}, was {then!r:.300}"


def assert_same(now, then):
    found = list(differences(now, then))
    assert not found, "\n".join(found[:30])


def assert_removed_items_are_on_no_list(installation):
    with Recommender() as recommender:
        pages = [recommender.recommend(user, n=100) for user in [*USERS, "stranger"]]
        pages.append(recommender.similar("item-6", n=100))
        for ranked in (recommender.hot, recommender.new, recommender.trending):
            pages += [ranked(channel, n=100) for channel in CHANNELS]
    listed = {pick.id for page in pages for pick in page.items}
    assert {f"item-{n}" for n in range(96)} - listed == {HIDDEN_ITEM, DELETED_ITEM, EXPIRED_ITEM}
    assert installation.api.get(f"/v1/items/{DELETED_ITEM}").status_code == 404


def assert_erased_user_is_nowhere(site):
    assert traces(site, USERS[0]), "the search must find a user who was not erased"
    assert traces(site, ERASED_USER) == []


def test_it_answers_as_before_with_no_dataflow_run(installation, release):
    site = installation.site
    assert_same(installation.answers(), release["stored"])
    assert_same(site.json("query", "top_region"), release["stored"]["view top_region"])
    assert_same(site.json("models"), release["models"])
    assert_same(installation.shares(), release["shares"])
    assert_removed_items_are_on_no_list(installation)


def test_the_index_file_gives_the_same_neighbours(installation, release):
    assert_same(installation.index(), release["index"])


def test_blended_lists_are_much_the_same_and_use_the_tuned_weights(installation, release):
    """Later signals may reorder a list, but leave the model's part of a score as it was tuned."""
    overlaps = []
    for now, then in zip(installation.blended(), release["blended"], strict=True):
        now, then = dict(now), dict(then)
        common = now.keys() & then.keys()
        overlaps.append(len(common) / len(then))
        assert [now[id] for id in common] == pytest.approx([then[id] for id in common], abs=0.01)
    assert mean(overlaps) >= 0.7


def test_the_earlier_model_can_be_made_live_again(installation, release):
    installation.site.recsys("models", "rollback")
    with Recommender() as recommender:
        page = recommender.recommend(USERS[0], source="embedding")
    assert page.model == release["models"][1]["version"]
    assert {pick.source for pick in page.items} == {"embedding"}


def test_the_dataflows_go_on_where_they_stopped_and_a_rebuild_agrees(installation, release):
    site = installation.site
    installation.receive_later_records()
    installation.run_dataflows()
    assert site.json("import", "events", "history.csv")["added"] == 0
    assert site.json("import", "items", "items.csv")["added"] == 0
    answers = installation.answers()
    assert_same(answers, release["later"])
    assert_same(installation.shares(), release["later shares"])
    site.recsys("verify")
    assert_erased_user_is_nowhere(site)

    # Counted by hand from the later records, in case the release itself was wrong.
    def gain(view, column, **where):
        def total(rows):
            return sum(row[column] for row in rows if where.items() <= row.items())

        return total(answers[f"view {view}"]) - total(release["stored"][f"view {view}"])

    assert gain("actions", "n") == 5  # Two were unread, three are new, and two are repeats.
    assert gain("clicks_by_variant", "shown", variant="fresh:eager") == 1
    assert gain("clicks_by_variant", "clicked", variant="fresh:eager") == 2
    assert gain("sales_by_region", "total") == pytest.approx(100.01 + 200.02)

    site.recsys("rebuild")
    site.run_flow("shares:flow")
    assert_same(installation.shares(), release["later shares"])
    assert_same(installation.answers(), release["later"])
    assert_removed_items_are_on_no_list(installation)
    assert_erased_user_is_nowhere(site)


@pytest.mark.slow
def test_the_archive_restores_an_empty_redis_and_trains_a_model(installation, release):
    site = installation.site
    for path in (site.folder / "logs").iterdir():
        path.write_text("")  # Rotated away, so that only the archive holds their records.
    site.redis.flushdb()
    site.recsys("rebuild")
    site.run_flow("shares:flow")
    assert_same(installation.answers(), release["stored"])
    assert_same(installation.shares(), release["shares"])

    site.recsys("train", "--force")
    with Recommender() as recommender:
        page = recommender.recommend(USERS[0], source="embedding")
    assert page.model not in [None, *(each["version"] for each in release["models"])]
    assert {pick.source for pick in page.items} == {"embedding"}
    assert_removed_items_are_on_no_list(installation)
    assert_erased_user_is_nowhere(site)
