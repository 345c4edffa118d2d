"""The options and the output of the commands that show a list."""

from cyclopts import Parameter
from msgspec import Meta

from recsys.cli.output import show
from recsys.serve.replies import Page


def option(name: str, meta: Meta) -> Parameter:
    return Parameter(name=["-n", "--n"] if name == "n" else None, help=meta.description)


def show_page(page: Page, json: bool) -> None:
    rows = []
    for place, pick in enumerate(page.items, 1):
        why = pick.why and ", ".join(f"{signal} {part:.2f}" for signal, part in pick.why.items())
        row = {"#": place, "id": pick.id, "title": pick.title, "score": pick.score}
        row |= {"source": pick.source, "why": why}
        rows.append({name: value for name, value in row.items() if value is not None})
    order = [name for name in row if any(name in each for each in rows)] if rows else []
    table = [{name: each.get(name) for name in order} for each in rows]
    removed = [{"removed": each.id, "reason": each.reason} for each in page.removed or ()]
    nothing = "No item is eligible. If the site is empty, see `recsys import`."
    show(page, json, table or nothing, *(("", removed) if removed else ()))
