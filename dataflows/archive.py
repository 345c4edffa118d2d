"""Every input's history as Parquet files, for training and rebuilds."""

from recsys import stream
from recsys.logs.inputs import INPUTS
from recsys.stream.archiving import archived


def add_jobs(wiring: stream.Wiring) -> None:
    for source in INPUTS:
        wiring.read(source, archived)


flow = stream.dataflow("archive", add_jobs)
