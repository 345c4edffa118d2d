from random import Random

from recsys.demo.generate import News
from tests.faults.lists import count_hot, stored_lists
from tests.support.traces import trace_lines

TRACE = (
    '{"actionTime":"2019-04-10 21:04:39","readTime":"","channelId":18,"param":{"action":"click",'
    '"userId":"2","articleId":"14299","algorithmCombine":"C2"}}'
)


def test_a_click_and_an_article_are_listed_and_a_second_run_changes_nothing(site):
    site.set(events=site.append("clicks.log", [TRACE]), articles=site.append("a.log", ["18,13891"]))
    runs = []
    for _ in range(2):
        site.run_flow("hot")
        site.run_flow("new")
        assert site.redis.zscore("ch:18:hot", "14299") == 1
        runs.append(site.redis.zrange("ch:18:new", 0, -1, withscores=True))
    assert runs[0] == runs[1] and [item for item, _ in runs[0]] == [b"13891"]


def test_a_backlog_is_counted_exactly_through_kills_at_random_points(site):
    random = Random(0)
    lines = list(trace_lines(News(articles=200), 60_000))
    for number in range(3):
        site.append(f"clicks-{number}.log", lines[number::3])
    site.set(events="clicks-*.log")
    expected = count_hot(lines)

    def counted():
        return sum(stored_lists(site.redis, "hot").values())

    for _ in range(4):
        goal = counted() + random.randint(1, 1_000)
        flow = site.start_flow("hot", stream_rate_limit=10_000)
        flow.wait_until(lambda goal=goal: counted() >= goal, "progress")
        flow.kill()
    assert counted() < sum(expected.values())
    site.run_flow("hot")
    assert stored_lists(site.redis, "hot") == expected
