from random import Random

from recsys.demo.generate.headlines import TOPICS, headline
from recsys.evaluation.action_log import ActionLog, Trial
from recsys.evaluation.evaluate import evaluate
from recsys.evaluation.new_items import encode_catalogue, of_new_items
from recsys.evaluation.replay import Replay
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.serve.history import user_history
from recsys.serve.sources import text
from recsys.settings import Settings
from recsys.settings.ranking import Ranking
from recsys.store.profiles import Action
from tests.evaluation import planted
from tests.support.shop import LONG_AGO


def test_an_item_is_new_for_its_first_ten_users_within_a_week():
    times = {"busy": range(60), "slow": (0, 6 * 86400, 8 * 86400)}
    events = [Event(f"u{at}", id, float(at)) for id, each in times.items() for at in each]
    trials = [Trial(user_history(e.user, ()), (e.item,), e.time) for e in events]
    assert of_new_items(ActionLog(planted.table(events)), trials) == [*range(10), 60, 61]


def test_titles_help_the_blend_with_new_items():
    """An article comes out every ten minutes, and three readers of its topic read it."""
    random, items, events = Random(0), [], []
    for number in range(600):
        topic, time = random.choice(TOPICS), LONG_AGO + 600.0 * number
        items.append(
            Item(str(number), time, headline(topic, random, breaking=False), published=time)
        )
        for reader in random.sample(range(6), 3):
            events.append(
                Event(f"{topic.tag}{reader}", str(number), time + random.uniform(1, 3600))
            )
    reports = [
        evaluate(planted.table(events), catalogue, Settings(), 200)
        for catalogue in (items, [Item(i.id, i.time, published=i.time) for i in items])
    ]
    titled, untitled = ({r.method: r.new_items for r in each.results} for each in reports)
    assert reports[0].new_item_trials == 200 and "text alone" not in untitled
    assert titled["blend"] > untitled["blend"] and titled["text alone"] > 0.1
    assert titled["nightly ALS"] < 0.01


def test_a_replay_has_the_encoders_vectors():
    titles = {"dog": "Puppy learns tricks", "hound": "Training your dog", "bank": "Rates rise"}
    log = ActionLog(planted.table([]), [Item(id, 0, title) for id, title in titles.items()])
    encode_catalogue(log, "Xenova/all-MiniLM-L6-v2")
    replay, user = Replay(log), user_history("u", [Action("dog", 0)])
    replay.advance(1)
    context = replay.context(Trial(user, ("hound",), 1), Ranking())
    rows = replay.state.items.find(["hound", "bank"])
    near, far = replay.state.content.likeness(*text.profile(context), rows)
    assert near > 0.2 > far
