"""Every input's history as Parquet files, for training and rebuilds. Applies retention."""

from functools import partial

from recsys import stream
from recsys.logs.inputs import INPUTS
from recsys.maintenance.retention import RetentionPass
from recsys.stream.archiving import archived


def add_jobs(wiring: stream.Wiring) -> None:
    for source in INPUTS:
        wiring.read(source, partial(archived, retention=RetentionPass))


flow = stream.dataflow("archive", add_jobs)
