"""`recsys experiments`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys.experiments.report import ArmReport
    from recsys.experiments.revenue import PerUser

_NONE = (
    "The dataflows have read no exposure with a variant. Describe arms as [experiments.NAME.ARM]"
    " in recsys.toml and run `recsys up`, or import a log with `variant` or `algorithmCombine`."
)


def experiments(*, json: bool = False) -> None:
    """Report on the A/B tests: each arm's click rate, conversion and revenue, and their lifts."""
    from recsys.analytics.experiments import report
    from recsys.cli.output import show
    from recsys.settings import load
    from recsys.store import connect

    settings = load()
    with connect(settings) as store:
        reports = report(settings, store)
    parts: list[str | list[dict[str, object]]] = []
    for each in reports:
        ended = " (ended)" if each.ended else ""
        parts += ["", f"Experiment {each.experiment}{ended}, against {each.baseline}"]
        parts.append([_clicks(arm, arm.arm == each.baseline) for arm in each.arms])
        for row in (_conversion, _revenue) if any(arm.buyers for arm in each.arms) else ():
            parts += ["", [row(arm, arm.arm == each.baseline) for arm in each.arms]]
        parts += [f"Warning: {each.warning}."] if each.warning else []
    show(reports, json, *(parts[1:] or [_NONE]))


def _clicks(arm: "ArmReport", baseline: bool) -> dict[str, object]:
    counts = {name: getattr(arm, name) for name in ("arm", "users", "impressions", "clicks")}
    rate = None if arm.ctr is None else f"{arm.ctr:.2%}"
    return counts | {"ctr": rate} | _lift(arm, baseline, "clicks")


def _conversion(arm: "ArmReport", baseline: bool) -> dict[str, object]:
    share = None if arm.conversion.mean is None else f"{arm.conversion.mean:.2%}"
    row = {"arm": arm.arm, "buyers": arm.buyers, "conversion": share}
    return row | _lift(arm.conversion, baseline, "buyers")


def _revenue(arm: "ArmReport", baseline: bool) -> dict[str, object]:
    row = {"arm": arm.arm, "revenue": f"{arm.revenue:.2f}", "per user": arm.revenue_per_user.mean}
    return row | _lift(arm.revenue_per_user, baseline, "buyers")


def _lift(of: "ArmReport | PerUser", baseline: bool, needs: str) -> dict[str, object]:
    if of.interval is None:
        verdict = "baseline" if baseline else f"too few {needs}"
    elif of.significant:
        verdict = "better" if of.interval[0] > 0 else "worse"
    else:
        verdict = "no clear difference"
    return {
        "lift": None if of.lift is None else f"{of.lift:+.1%}",
        "95% interval": of.interval and "{:+.1%} to {:+.1%}".format(*of.interval),
        "verdict": verdict,
    }
