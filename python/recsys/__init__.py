"""A real-time recommender for news, video and shop sites."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys.serve.recommender import Recommender

__all__ = ["Recommender"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that `import recsys.score` needs only NumPy.
    if name == "Recommender":
        from recsys.serve.recommender import Recommender

        return Recommender
    raise AttributeError(f"module 'recsys' has no attribute {name!r}")
