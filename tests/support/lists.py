"""Writing clicks, and reading the lists that they become."""

from recsys.store import lists

TRACE = (
    '{"actionTime":"2019-04-10 21:04:39","readTime":"","channelId":18,"param":{"action":"click",'
    '"userId":"2","articleId":"14299","algorithmCombine":"C2"}}'
)


def clicks(item, count, first=0, **fields):
    """Clicks on one item by different users, a second apart."""
    numbers = range(first, first + count)
    return [{"user": f"u{n}", "item": item, "time": 1.7e9 + n, **fields} for n in numbers]


def scores(client, key="ch:default:hot"):
    return {item.decode(): score for item, score in client.zrange(key, 0, -1, withscores=True)}


def all_scores(store, list_of):
    """(channel, item) -> score, of all the hot or all the new lists."""
    return {(channel, item): score for channel, item, score in lists.scores(store, list_of)}
