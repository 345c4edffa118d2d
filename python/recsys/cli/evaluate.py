"""`recsys evaluate`."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

if TYPE_CHECKING:
    from recsys.evaluation.evaluate import Result


def evaluate(
    *sources: str,
    map: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    encoding: str = "utf-8",
    dates: Literal["day-first", "month-first"] | None = None,
    items: list[str] | None = None,
    trials: Annotated[int, Parameter(validator=validators.Number(gte=10, lte=100_000))] = 6000,
    test_days: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    json: bool = False,
) -> None:
    """Replay a log through the ranking code, beside popularity and a tuned nightly ALS.

    With purchases, it also measures carts and next orders. It imports nothing and needs no Redis.

    Parameters
    ----------
    sources
        Events, as `recsys import events` takes them. A folder may hold the catalogue too.
    map
        FIELD=COLUMN, for a column whose name is not recognised.
    encoding
        Of text files, such as cp1252 or utf-16.
    dates
        How to read 01/02/2024, where no other row tells.
    items
        The catalogue, for its tags and content.
    trials
        How many of the test's actions to predict.
    test_days
        By default the last fifth of the actions, and at most 14 days of a busy log.
    """
    from recsys import progress
    from recsys.cli.import_ import sources_and_mapping
    from recsys.cli.output import show
    from recsys.errors import InputError
    from recsys.evaluation import evaluate as evaluation
    from recsys.importing.in_memory import read_events, read_items
    from recsys.settings import load
    from recsys.tables.sources import expand
    from recsys.tables.table import ReadOptions

    texts, mapping = sources_and_mapping(sources, map)
    if not texts:
        raise InputError("name a log, as in: recsys evaluate clicks.csv")
    settings = load()
    progress.report("Evaluating")
    events = read_events(texts, settings, ReadOptions(mapping, encoding, dates))
    folders = [text for text in texts if not any(source.named for source in expand(text))]
    catalogue = read_items(items or folders, settings, ReadOptions(encoding=encoding))
    report = evaluation.evaluate(events, catalogue, settings, trials, test_days)
    size = f"{report.actions:,} actions by {report.users:,} users on {report.items:,} items"
    predicted = f"{report.trials:,} predicted, of which {report.new_item_trials:,} on new items"
    parts: list[str | list[dict[str, object]]] = [f"{size}; {predicted}.", _rows(report.results)]
    for task, what in (
        (report.carts, "carts: the rest of an order, from two of its items"),
        (report.next_orders, "next orders of returning customers, with seen=allow"),
    ):
        parts += ["", f"{task.trials:,} {what}.", _rows(task.results)] if task else []
    show(report, json, *parts)


def _rows(results: "list[Result]") -> list[dict[str, object]]:
    return [
        {
            "method": result.method,
            "NDCG@10": f"{result.ndcg:.4f}",
            "95% interval": "{:.4f} to {:.4f}".format(*result.interval),
            "coverage": f"{result.coverage:.1%}",
            "blend is": result.ratio and f"{result.ratio:.2f}x",
            "95% of that": result.ratio_interval
            and "{:.2f} to {:.2f}".format(*result.ratio_interval),
        }
        | ({} if result.new_items is None else {"on new items": f"{result.new_items:.4f}"})
        for result in results
    ]
