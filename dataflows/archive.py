"""Every input's history as Parquet files, for training and rebuilds."""

from bytewax.dataflow import Dataflow

from recsys.logs.inputs import INPUTS
from recsys.stream.archiving import archived

flow = Dataflow("recsys_archive")
for source in INPUTS:
    archived(source.name, flow, source)
