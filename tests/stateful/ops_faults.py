"""Kills, a lost Redis, a full Redis, and rebuilds. None of them changes the model."""

from hypothesis import strategies as st

from tests.stateful.frame import operation


@operation(8, part=st.sampled_from(["dataflows", "api", "redis"]))
def kill(world, part):
    if part == "redis":
        world.finish("rebuild")
    world.parts.kill(part)


@operation(7)
def flushall(world):
    world.finish("rebuild")
    world.redis("FLUSHALL")


@operation(7)
def fill_redis(world):
    world.finish("rebuild")
    world.redis("CONFIG", "SET", "maxmemory", 1)
    world.unfinished["full Redis"] = lambda: world.redis("CONFIG", "SET", "maxmemory", 0)


@operation(20)
def free_redis(world):
    world.finish("full Redis")


@operation(5)
def rebuild(world):
    """In the background, so that the next steps meet it."""
    world.finish("full Redis", "rebuild")
    child = world.site.start("rebuild")

    def wait():
        assert child.wait(120) == 0, child.output

    world.unfinished["rebuild"] = wait


@operation(5)
def verify_at_once(world):
    """Whatever is going on, it raises no false alarm. It does fail a Redis that is still empty."""
    result = world.site.recsys("verify", check=False)
    assert result.returncode == 0 or "no job has run" in result.stdout, (
        result.stdout + result.stderr
    )
