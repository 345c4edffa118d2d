"""Items shown, items clicked and users, for each arm of each experiment."""

import pyarrow as pa
from bytewax.dataflow import Stream

from recsys import stream
from recsys.stream.arms import arm_sums


def experiments(attributions: Stream[stream.Batch[pa.Table]]) -> None:
    sums = stream.fold("experiments_sums", attributions, list[pa.Table], list.append, arm_sums)
    stream.write("experiments", sums, job="experiments")
