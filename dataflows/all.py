"""Every job in one dataflow, which decodes each log once for all but the views."""

import pkgutil
from importlib import import_module

import dataflows
from recsys import stream

#: The archive chooses how the inputs are read. Lists follow, since jobs get a batch in this order.
_FIRST = ("archive", "hot", "new", "profiles", "trends", "catalogue")


def add_jobs(wiring: stream.Wiring) -> None:
    others = {module.name for module in pkgutil.iter_modules(dataflows.__path__)}
    for name in [*_FIRST, *sorted(others - {*_FIRST, "all", "views"})]:
        import_module(f"dataflows.{name}").add_jobs(wiring)
    if wiring.settings.views:
        from recsys.stream.views import add_views  # Loads DuckDB.

        add_views(wiring)


flow = stream.dataflow("all", add_jobs)
