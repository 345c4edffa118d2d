"""The options and the output of the commands that show a list."""

from collections.abc import Sequence

from cyclopts import Parameter, Token
from msgspec import Meta

from recsys.cli.output import show
from recsys.serve.replies import Page

_MOST_PARTS = 4


def option(name: str, meta: Meta) -> Parameter:
    if name in ("fields", "among"):
        return Parameter(help=f"{meta.description} Write a,b.", converter=split, negative=())
    if name == "fill":
        return Parameter(help=meta.description, negative="--no-fill")
    hint = " Write --var.NAME VALUE." if name == "var" else ""
    return Parameter(name=["-n", "--n"] if name == "n" else None, help=f"{meta.description}{hint}")


def split(_: object, tokens: Sequence[Token]) -> list[str]:
    return [each for token in tokens for each in token.value.split(",") if each]


def _largest_parts(why: dict[str, float]) -> str:
    """A network gives some twenty parts, which no terminal fits. `--json` has them all."""
    ordered = sorted(why, key=lambda signal: -abs(why[signal]))
    parts = [f"{signal} {why[signal]:.2f}" for signal in ordered[:_MOST_PARTS]]
    if rest := ordered[_MOST_PARTS:]:
        parts.append(f"{len(rest)} more {sum(why[signal] for signal in rest):.2f}")
    return ", ".join(parts)


def show_page(page: Page, json: bool) -> None:
    rows = []
    for place, pick in enumerate(page.items, 1):
        why = pick.why and _largest_parts(pick.why)
        row: dict[str, object] = {
            "#": place,
            "id": pick.id,
            "title": pick.title,
            "score": pick.score,
        }
        cause = pick.because and (pick.because.title or pick.because.id)
        row |= {"source": pick.source, "because of": cause, "why": why}
        row |= {name: value for name, value in (pick.properties or {}).items() if name not in row}
        rows.append({name: value for name, value in row.items() if value is not None})
    order = [name for name in row if any(name in each for each in rows)] if rows else []
    table = [{name: each.get(name) for name in order} for each in rows]
    removed = [
        {"removed": each.id, "reason": each.term or each.reason} for each in page.removed or ()
    ]
    nothing = "No item passes this list's filters. If the site is empty, see `recsys import`."
    show(page, json, table or nothing, *(("", removed) if removed else ()))
