"""From the `attributions` log to the sums of the experiments' arms."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recsys.store import Write, arms

_NO_VARIANT = pa.scalar("", pa.string())


def arm_sums(tables: list[pa.Table]) -> Sequence[Write]:
    """A row of weight -1 retracts an earlier one, so every figure is a sum of weights."""
    if not any(map(len, tables)):
        return []
    rows = pa.concat_tables(tables).select(["variant", "user", "weight", "clicked"])
    rows = rows.filter(pc.not_equal(rows["variant"], _NO_VARIANT))
    rows = rows.append_column(
        "clicks", pc.multiply(rows["clicked"].cast(pa.int8()), rows["weight"])
    )
    sums = rows.group_by(["variant", "user"], use_threads=False).aggregate(
        [("weight", "sum"), ("clicks", "sum")]
    )
    columns = (sums[name].to_pylist() for name in ("variant", "user", "weight_sum", "clicks_sum"))
    return arms.adding(zip(*columns, strict=True))
