"""A real-time recommender for news, video and shop sites."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys.commands import (
        erase,
        import_events,
        import_items,
        imports,
        merge,
        train,
        undo_import,
    )
    from recsys.serve.recommender import Recommender

__all__ = [
    "Recommender",
    "erase",
    "import_events",
    "import_items",
    "imports",
    "merge",
    "train",
    "undo_import",
]


def __getattr__(name: str) -> object:
    # Imported on demand, so that `import recsys.score` needs only NumPy.
    if name in __all__:
        module = "serve.recommender" if name == "Recommender" else "commands"
        return getattr(import_module(f"recsys.{module}"), name)
    raise AttributeError(f"module 'recsys' has no attribute {name!r}")
