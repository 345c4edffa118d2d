"""`recsys models`."""

from typing import Literal


def models(
    action: Literal["rollback"] | None = None, version: str | None = None, /, *, json: bool = False
) -> None:
    """List the model versions, newest first, or roll back.

    Parameters
    ----------
    action
        rollback makes the model before the live one live again.
    version
        Roll back, or forward, to this version instead.
    """
    from msgspec.structs import asdict

    from recsys.cli.output import show
    from recsys.settings import load
    from recsys.training import versions

    settings = load()
    if action:
        info = versions.rollback(settings, version)
        show(info, json, f"The {info.kind} model {info.version} is live.")
        return
    live, stored = versions.versions(settings)
    full, brief = [], []
    for each in stored:
        info, is_live = each.info, each.info.version == live
        sizes = {"items": each.items, "users": each.users, "dimensions": each.dimensions}
        full.append({"live": is_live, "created": each.created} | sizes | asdict(info))
        names = {"version": info.version, "live": "live" if is_live else "", "model": info.kind}
        brief.append(names | sizes | info.metrics)
    show(full, json, brief or "There is no model yet: run `recsys train`.")
