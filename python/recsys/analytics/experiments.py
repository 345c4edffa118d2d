"""The report on every experiment that the settings or the logs name."""

from recsys.experiments import report as figures
from recsys.experiments.report import ExperimentReport
from recsys.settings import Settings
from recsys.store import Store, arms


def report(settings: Settings, store: Store) -> list[ExperimentReport]:
    """Report on each experiment, the running ones first."""
    found, planned = arms.sums(store), settings.experiments
    return [
        figures.report(name, found.get(name, {}), planned.get(name, {}))
        for name in dict.fromkeys([*planned, *sorted(found)])
    ]
