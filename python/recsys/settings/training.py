"""The `[training]` section."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Algorithm = Literal["als", "als-explicit", "item2vec", "tags"]
Engine = Literal["local", "spark"]


class Training(Struct, frozen=True, forbid_unknown_fields=True):
    """What `recsys train` fits, and how long models last. None is the algorithm's own default."""

    model: Algorithm = "als"
    engine: Engine = "local"
    rank: Annotated[int, Meta(ge=1, le=1024)] | None = None
    iterations: Annotated[int, Meta(ge=1, le=1000)] | None = None
    regularization: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    alpha: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    spark_master: str = "local[*]"
    #: Versions kept as files.
    keep: Annotated[int, Meta(ge=2)] = 5
