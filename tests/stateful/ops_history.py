"""Trimming, training, restarts, backups and restores."""

import shutil
import time
from copy import deepcopy

from tests.stateful.frame import operation
from tests.support.processes import wait_until


@operation(3)
def train_and_trim(world):
    """Training archives all that is logged, and the running archive job then trims the log."""
    world.finish("full Redis", "rebuild")
    click = {"user": world.model.user(0), "item": "item-0", "action": "click", "time": time.time()}
    click["id"] = f"event-{world.serial()}"
    world.send("POST", "/v1/events", json=click).raise_for_status()
    world.model.events.append(click)
    segments = list(world.site.home.glob("log/events/*.jsonl"))  # Several machines have none.
    world.site.recsys("train", "--iterations", 1, "--rank", 4)
    wait_until(lambda: not segments or not min(segments).exists(), "the log to be trimmed")


@operation(2)
def restart(world):
    world.finish()
    world.parts.stop()
    world.parts.start()


@operation(4)
def back_up(world):
    if world.backup:
        shutil.rmtree(world.backup[0])
    folder = world.site.folder / f"backup-{world.serial()}"
    world.site.recsys("backup", folder)
    world.backup = folder, deepcopy(world.model)


@operation(3)
def restore(world):
    """Erasures and takedowns outlast it, and so do the records of log files and of Kafka."""
    if not world.backup:
        return
    world.finish()
    world.parts.stop()
    world.site.recsys("restore", world.backup[0])
    if not world.site.settings.get("control"):
        present, world.model = world.model, deepcopy(world.backup[1])
        world.model.erased, world.model.sales = present.erased, present.sales
        world.model.removed |= present.removed
    world.parts.start()
