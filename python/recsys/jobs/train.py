"""Train a model on all history, and publish it."""

import logging
import time
from importlib.util import find_spec

from recsys.errors import InputError, RecsysError
from recsys.jobs import history, models
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import EVENTS
from recsys.model.model import Info, Model
from recsys.model.weights import PASSIVE_ACTIONS
from recsys.settings import Settings
from recsys.train.fit import fit
from recsys.train.interactions import Interactions, from_columns

_log = logging.getLogger(__name__)


def train(settings: Settings) -> Info:
    """Fit the model that `settings.training` describes, and make it live."""
    training, started = settings.training, time.monotonic()
    if training.engine == "spark":
        model = _fit_on_spark(settings)
    else:
        events = interactions(settings)
        _log.info("Training %s on %s events", training.model, f"{len(events):,}")
        model = fit(events, training, history.items(settings) if training.model == "tags" else ())
    seconds = round(time.monotonic() - started, 2)
    return models.publish(
        settings, model.with_info(metrics=model.info.metrics | {"seconds": seconds})
    )


def interactions(settings: Settings) -> Interactions:
    """Everything that users have done with items."""
    active = history.events(settings).filter(f"action NOT IN {PASSIVE_ACTIONS}")
    table = active.select("user", "item", "time", "action", "value").to_arrow_table()
    return from_columns(*table.columns)


def _fit_on_spark(settings: Settings) -> Model:
    if settings.training.model not in ("als", "als-explicit"):
        raise InputError(f"Spark trains als and als-explicit, not {settings.training.model}")
    if find_spec("pyspark") is None:
        fix = 'in the project\'s folder, run: pip install ".[spark]"'
        raise RecsysError(f"--engine spark needs the spark extra; {fix}")
    from recsys.train import spark

    archive = archive_now(EVENTS, settings)

    def files() -> list[str]:
        parts = [part for parts in archive.parts().values() for part in parts]
        urls = [archive.files.unstrip_protocol(part.path) for part in parts]
        return [url.replace("s3://", "s3a://", 1) for url in urls]  # Hadoop's name for S3.

    return spark.fit(files, settings.training)
