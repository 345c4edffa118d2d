from tests.faults.lists import count_hot, mixed_events, stored_lists
from tests.support.site import Site


def test_a_second_site_reaches_the_same_results_and_carries_on_alone(
    site, own_redis, kafka, tmp_path
):
    lines = mixed_events(1, 30_000)
    topic = kafka.create_topic(partitions=3)
    site.set(events=kafka.url(topic))

    def agrees(place, count):
        expected = count_hot(lines[:count])
        return lambda: stored_lists(place.redis, "hot") == expected

    first = site.start_flow("hot")
    kafka.send(topic, lines[:10_000])
    first.wait_until(agrees(site, 10_000), "the first site")

    # It starts late, with another number of processes, and with the same consumer group.
    with Site(tmp_path / "standby", events=kafka.url(topic)) as standby:
        standby.use(own_redis)
        second = standby.start_flow("hot", processes=2)
        kafka.send(topic, lines[10_000:20_000])
        first.wait_until(agrees(site, 20_000), "the first site")
        second.wait_until(agrees(standby, 20_000), "the second site")

        first.kill()
        kafka.send(topic, lines[20_000:])
        second.wait_until(agrees(standby, len(lines)), "the second site")

        site.run_flow("hot")
        assert stored_lists(site.redis, "hot") == stored_lists(standby.redis, "hot")
