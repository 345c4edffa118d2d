"""The report on every experiment that the settings or the logs name."""

from recsys.experiments import report as figures
from recsys.experiments.report import ExperimentReport
from recsys.logs.control import ControlLog, Record
from recsys.settings import Settings
from recsys.settings.operations import Arm
from recsys.store import Store, arms, conversions


class Plan(Record, frozen=True, tag="experiment"):
    """An experiment's arms in order, with their shares. It outlasts the experiment's settings."""

    experiment: str
    shares: list[tuple[str, float]]


def record_plans(settings: Settings) -> None:
    """Keep the plans of the running experiments, so that they read the same once they end."""
    if settings.experiments:
        control = ControlLog(settings)
        known = {plan.experiment: plan for plan in control.records(Plan)}
        for name, planned in settings.experiments.items():
            plan = Plan(name, [(arm, each.share) for arm, each in planned.items()])
            if known.get(name) != plan:
                control.append(plan)


def report(settings: Settings, store: Store) -> list[ExperimentReport]:
    """Report on each experiment, the running ones first."""
    found, running = arms.sums(store), settings.experiments
    plans = {
        plan.experiment: {arm: Arm(share) for arm, share in plan.shares}
        for plan in ControlLog(settings).records(Plan)
    } | running
    return [
        figures.report(
            name,
            found.get(name, {}),
            plans.get(name, {}),
            {arm: conversions.sums(store, name, arm) for arm in found.get(name, {})},
            ended=name in plans and name not in running,
        )
        for name in dict.fromkeys([*running, *sorted(found)])
    ]
