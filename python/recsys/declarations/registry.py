"""Finding the declarations of all jobs, users' own included."""

import pkgutil
from importlib import import_module

import msgspec
from msgspec.structs import replace

from recsys import declarations
from recsys.declarations.job import Job
from recsys.settings import Settings
from recsys.store import Store, jobs
from recsys.store.keys import analytics
from recsys.store.summaries import VIEW


def all_jobs(settings: Settings, store: Store) -> list[Job]:
    """The built-in jobs as they are defined now, and the others as they last ran on this Redis."""
    names = (each.name for each in pkgutil.iter_modules(declarations.__path__))
    modules = [import_module(f"{declarations.__name__}.{name}") for name in names]
    kinds = {
        name: value
        for module in modules
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Job)
    }
    found = {}
    for record in jobs.records(store):
        if "kind" not in record and record["built_in"]:  # Format 1, which named no keys.
            index, is_view = analytics.summary(record["name"]).name, record["name"].startswith(VIEW)
            record |= {"keys": [index, f"{index}:*"], "kind": "ViewJob"} if is_view else {}
        found[record["name"]] = msgspec.convert(record, kinds.get(record.get("kind", ""), Job))
    for module in modules:
        for job in module.jobs(settings) if callable(getattr(module, "jobs", None)) else ():
            ran = found.get(job.name, job)
            found[job.name] = replace(job, inputs=ran.inputs, keys=tuple({*job.keys, *ran.keys}))
    return sorted(found.values(), key=lambda job: (not job.required, job.name))
