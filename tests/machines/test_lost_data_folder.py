"""What one machine remembers in its data folder outlasts that folder on several."""

import os

import pytest

from tests.analytics.flows import NOON
from tests.analytics.test_dimensions import BY_REGION
from tests.support.lists import clicks, scores

pytestmark = pytest.mark.slow


def test_a_machine_that_never_read_a_partition_notices_that_it_lost_its_tail(machine, own_kafka):
    events, control = own_kafka.create_topic(), own_kafka.create_topic()
    urls = {"events": own_kafka.url(events), "control": own_kafka.url(control)}
    segment = own_kafka.folder / "data" / f"{events}-0" / f"{0:020}.log"
    own_kafka.send(events, clicks("a", 100))
    size = segment.stat().st_size
    own_kafka.send(events, clicks("b", 100))
    machine(**urls).run_flow("hot")
    own_kafka.kill()
    os.truncate(segment, size)
    own_kafka.start()
    own_kafka.send(events, clicks("c", 150))
    for _ in range(2):
        (fresh := machine(**urls)).run_flow("hot")
        assert scores(fresh.redis) == {"a": 100, "b": 100, "c": 150}


def test_a_row_is_taken_back_from_the_group_that_another_machine_put_it_in(
    machine, kafka, tmp_path
):
    inputs = {name: kafka.create_topic() for name in ("orders", "payments")}
    (views := tmp_path / "views.sql").write_text(BY_REGION)

    def run(region, **records):
        place = machine(views=views, **{name: kafka.url(each) for name, each in inputs.items()})
        place.append("recsys.toml", ["[dimensions.sellers]", 'source = "sellers.csv"'])
        place.append("sellers.csv", ["id,region,fee", f"1,{region},0.5", "2,south,0.5"])
        for name, record in records.items():
            kafka.send(inputs[name], [{"order_id": "o", "time": NOON} | record])
        place.run_flow("all")
        return [(row["region"], row["gmv"]) for row in place.json("query", "regions")]

    assert run("north", orders={"seller_id": "1"}, payments={"amount": 10}) == [("north", 10)]
    assert run("west", orders={"seller_id": "2", "time": NOON - 1}) == [("south", 10)]
