"""`recsys verify`."""

import sys


def verify(*, json: bool = False) -> None:
    """Recount the exact results from the logs, and list the differences. Exits 1 if any."""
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
    if report.ok:
        show(report, json, *lines, "No differences.")
    else:
        fix = "`recsys rebuild` restores Redis from the logs."
        show(report, json, *lines, map(asdict, report.differences), fix)
        sys.exit(1)
