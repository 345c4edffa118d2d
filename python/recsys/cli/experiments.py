"""`recsys experiments`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys.experiments.report import ArmReport

_NONE = (
    "The dataflows have read no exposure with a variant. Describe arms as [experiments.NAME.ARM]"
    " in recsys.toml and run `recsys up`, or import a log with `variant` or `algorithmCombine`."
)


def experiments(*, json: bool = False) -> None:
    """Report on the A/B tests: each arm's click-through rate, and its lift over the baseline."""
    from recsys.analytics.experiments import report
    from recsys.cli.output import show
    from recsys.settings import load
    from recsys.store import connect

    settings = load()
    with connect(settings) as store:
        reports = report(settings, store)
    parts: list[str | list[dict[str, object]]] = []
    for each in reports:
        parts += ["", f"Experiment {each.experiment}, against {each.baseline}"]
        parts.append([_row(arm, arm.arm == each.baseline) for arm in each.arms])
        parts += [f"Warning: {each.warning}."] if each.warning else []
    show(reports, json, *(parts[1:] or [_NONE]))


def _row(arm: "ArmReport", baseline: bool) -> dict[str, object]:
    if arm.interval is None:
        verdict = "baseline" if baseline else "too few clicks"
    elif arm.significant:
        verdict = "better" if arm.interval[0] > 0 else "worse"
    else:
        verdict = "no clear difference"
    return {
        "arm": arm.arm,
        "users": arm.users,
        "impressions": arm.impressions,
        "clicks": arm.clicks,
        "ctr": None if arm.ctr is None else f"{arm.ctr:.2%}",
        "lift": None if arm.lift is None else f"{arm.lift:+.1%}",
        "95% interval": arm.interval and "{:+.1%} to {:+.1%}".format(*arm.interval),
        "verdict": verdict,
    }
