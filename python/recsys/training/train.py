"""Train a model on all history, and publish it."""

import logging
import time
from contextlib import ExitStack
from importlib.util import find_spec
from tempfile import TemporaryDirectory

from duckdb import ColumnExpression, ConstantExpression, DuckDBPyRelation
from msgspec.structs import replace

from recsys import progress
from recsys.algorithms.interactions import Interactions, from_columns
from recsys.analytics import history
from recsys.errors import InputError, MissingExtraError
from recsys.evaluation import tune
from recsys.evaluation.action_log import COLUMNS, ActionLog
from recsys.events.actions import vocabulary
from recsys.logs.archive import Archive
from recsys.logs.archiving import archive_now
from recsys.logs.control import ControlLog
from recsys.logs.inputs import EVENTS
from recsys.model.model import Info, Model
from recsys.serve.state.encoding import Encoding
from recsys.settings import Settings
from recsys.store import connect
from recsys.training import versions

_log = logging.getLogger(__name__)


@progress.working("Training")
def train(settings: Settings, *, force: bool = False) -> Info:
    """Tune and fit the model of `settings.training`, and make it live unless it is worse."""
    training, started = settings.training, time.monotonic()
    undos = (control := ControlLog(settings)).undos()
    model = _fit_on_spark(settings) if training.engine == "spark" else None
    actions = _actions(settings)
    if model:  # The whole log may not fit this machine, and tuning reads only its end.
        actions = actions.order("time DESC").limit(tune.LONGEST_FIT + tune.LONGEST_REPLAY)
    log = ActionLog(actions.to_arrow_table(), history.items(settings), vocabulary(settings))
    if settings.text.model:  # The blend is tuned on the vectors that servers have stored.
        with connect(settings) as store:
            Encoding(settings.text.model, store, log.dense).follow()
    tuned = tune.tune(log, training, live=_live(settings), windows=model is None)
    if model is None:
        _log.info("Training %s on %s events", training.model, f"{tuned.window or len(log):,}")
        progress.report("Training")
        model = tune.fit_until(log, training, len(log), tuned.window)
    metrics = model.info.metrics | tuned.metrics | {"seconds": round(time.monotonic() - started, 2)}
    if (repeats := log.repeat_share(len(log))) >= tune.MANY_REPEATS:
        metrics["repeats"] = round(repeats, 2)
        _log.warning(
            "%.0f%% of the %s are repeats, and lists hide what a user has seen. To offer such items"
            " again, ask with seen=allow, or with seen=only for a list of them alone.",
            100 * repeats,
            "purchases" if log.baskets else "actions",
        )
    if tuned.worse:
        _log.warning("The model is worse than the live one: %s.", tuned.worse)
    model = tuned.applied(model).with_info(metrics=metrics)
    if control.undos() != undos:
        _log.warning("An import was undone meanwhile, so training starts again.")
        return train(settings, force=force)
    return versions.publish(settings, model, activate=force or not tuned.worse)


def interactions(settings: Settings) -> Interactions:
    """Everything that users have done with items."""
    user, item, times, action, value = _actions(settings).to_arrow_table().columns[:5]
    return from_columns(user, item, times, action, value, vocabulary(settings))


def _actions(settings: Settings) -> DuckDBPyRelation:
    passive = map(ConstantExpression, vocabulary(settings).passive)
    active = ColumnExpression("action").isnotin(*passive)
    return history.events(settings).filter(active).select(*COLUMNS)


def _live(settings: Settings) -> Model | None:
    try:
        return versions.live(settings)
    except InputError:
        return None  # It is damaged, and training is how to replace it.


def _fit_on_spark(settings: Settings) -> Model:
    with ExitStack() as cleanup:
        return _run_spark(settings, cleanup)


def _run_spark(settings: Settings, cleanup: ExitStack) -> Model:
    if settings.training.model not in ("als", "als-explicit"):
        raise InputError(f"Spark trains als and als-explicit, not {settings.training.model}")
    if find_spec("pyspark") is None:
        raise MissingExtraError("--engine spark", "spark")
    from recsys.algorithms import spark

    archive = archive_now(EVENTS, settings)
    if not archive.local and settings.training.spark_master.startswith("local"):
        # This Spark has no connector for the store, nor its credentials, so it reads a copy.
        scratch = cleanup.enter_context(TemporaryDirectory(prefix="recsys-spark-"))
        remote, archive = archive, Archive(EVENTS.name, replace(settings, archive=scratch))
        for partition in remote.parts():
            for part in remote.locked_parts(partition):
                remote.copy(partition, part, archive)

    def files() -> list[str]:
        parts = [part for parts in archive.parts().values() for part in parts]
        urls = [archive.file_system.unstrip_protocol(part.path) for part in parts]
        return [url.replace("s3://", "s3a://", 1) for url in urls]  # Hadoop's name for S3.

    return spark.fit(files, ControlLog(settings), settings.training, vocabulary(settings))
