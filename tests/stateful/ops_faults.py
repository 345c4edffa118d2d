"""Kills, a lost Redis, a full Redis, and rebuilds. None of them changes the model."""

from contextlib import suppress

import psutil
from hypothesis import strategies as st

from tests.stateful.frame import operation


@operation(5, part=st.sampled_from(["dataflows", "api", "redis"]))
def kill(world, part):
    if part == "redis":
        world.finish("rebuild")
    with suppress(psutil.NoSuchProcess):
        if process := world.up.part(part):
            process.kill()


@operation(4)
def flushall(world):
    world.finish("rebuild")
    world.redis("FLUSHALL")


@operation(3)
def fill_redis(world):
    world.finish("rebuild")
    world.redis("CONFIG", "SET", "maxmemory", 1)
    world.unfinished["full Redis"] = lambda: world.redis("CONFIG", "SET", "maxmemory", 0)


@operation(20)
def free_redis(world):
    world.finish("full Redis")


@operation(3)
def rebuild(world):
    """In the background, so that the next steps meet it."""
    world.finish("full Redis", "rebuild")
    child = world.site.start("rebuild")

    def wait():
        assert child.wait(120) == 0, child.output

    world.unfinished["rebuild"] = wait
