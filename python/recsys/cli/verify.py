"""`recsys verify`."""

import sys


def verify(*, json: bool = False) -> None:
    """Recount the exact results from the logs, and list the differences.

    Exits 1 if there are any, or if something that is exact could not be checked.
    """
    from msgspec.structs import asdict

    from recsys.cli.output import show
    from recsys.maintenance import verify as job
    from recsys.settings import load
    from recsys.store import connect

    settings = load()
    with connect(settings) as store:
        report = job.verify(settings, store)
    lines = [f"{name}: compared {count:,} values" for name, count in report.checked.items()]
    lines += [f"{name}: skipped, as {why}" for name, why in report.skipped.items()]
    lines += [f"{name}: NOT CHECKED, as {why}" for name, why in report.failed.items()]
    if report.ok:
        show(report, json, *lines, "No differences.")
    else:
        advice = map(asdict, report.differences), "`recsys rebuild` restores Redis from the logs."
        show(report, json, *lines, *(advice if report.differences else ()))
        sys.exit(1)
