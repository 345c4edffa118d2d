"""Generated readers of untagged headlines, each of whom keeps to one topic."""

import time
from random import Random

from recsys.demo.generate.headlines import TOPICS, headline
from recsys.events.items import Item
from recsys.events.records import Event


def first_showings(shop, recommender, readers=240, rounds=2, seed=0, settle=lambda: None):
    """Put an article of each topic in turn, and ask for every reader's list.

    Gives, for each article, whether each of its showings went to a reader of its topic.
    """
    random, now = Random(seed), time.time()
    old = {
        topic: [
            Item(f"{topic.tag}-{k}", now - 5 * 86400, headline(topic, random, breaking=False))
            for k in range(25)
        ]
        for topic in TOPICS
    }
    shop.edit([item for items in old.values() for item in items])
    topics = {f"reader-{k}": TOPICS[k % len(TOPICS)] for k in range(readers)}
    shop.send(
        [
            Event(user, item.id, now - random.uniform(60, 7200))
            for user, topic in topics.items()
            for item in random.sample(old[topic], random.randint(3, 12))
        ]
    )
    showings = []
    for number, topic in enumerate(TOPICS * rounds):
        id = f"new-{number}"
        shop.edit([Item(id, time.time(), headline(topic, random, breaking=False))])
        settle()
        pages = {user: recommender.recommend(user).items for user in topics}
        shown = [user for user, page in pages.items() if any(pick.id == id for pick in page)]
        showings.append([topics[user] is topic for user in shown])
        shop.edit([Item(id, time.time(), hidden=True)])
    return showings
