"""`recsys imports`."""

from recsys.cli.output import show


def imports(*, json: bool = False) -> None:
    """List the imports of events and items. `recsys import undo ID` takes one back."""
    from recsys.importing.ledger import list_imports
    from recsys.importing.summary import written_time
    from recsys.settings import load

    settings = load()
    found = list_imports(settings)
    rows = [
        {
            "id": each.id,
            "time": "by 0.1.0" if each.time is None else written_time(each.time, settings.zone),
            "kind": each.kind,
            "rows": each.rows,
            "source": each.source,
        }
        | (
            {}
            if each.state == "done"
            else {"unfinished": f"{each.state}: if it was killed, repeat it"}
        )
        for each in found
    ]
    show(found, json, rows or "Nothing has been imported.")
