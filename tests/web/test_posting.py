import asyncio
import os
import threading

from recsys.errors import UnavailableError
from recsys.events.records import Event
from recsys.logs.producers import OwnLogProducer
from recsys.web.posting import Poster


def post_all(poster, count):
    async def post():
        appends = [poster.append([Event(str(number), "a", 1.0)]) for number in range(count)]
        return await asyncio.gather(*appends, return_exceptions=True)

    return asyncio.run(post())


def test_concurrent_posts_share_one_fsync_off_the_event_loop(tmp_path, monkeypatch):
    poster = Poster("events", OwnLogProducer(tmp_path, "events"), store=None)
    poster.producer.append([Event("first", "a", 1.0)])
    threads, fsync = [], os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda file: (threads.append(threading.get_ident()), fsync(file))
    )
    assert post_all(poster, 100) == [{0: 101}] * 100
    assert len(threads) == 1
    assert threads != [threading.get_ident()]


def test_a_full_disk_fails_every_post_of_the_group_and_the_next_one_works(tmp_path, monkeypatch):
    poster = Poster("events", OwnLogProducer(tmp_path, "events"), store=None)

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert [type(each) for each in post_all(poster, 3)] == [UnavailableError] * 3
    assert "No space left" in str(poster.producer.problem())
    assert isinstance(post_all(poster, 1)[0], dict)
    assert poster.producer.problem() is None
