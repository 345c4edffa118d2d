"""Items shown, items clicked and users, for each arm of each experiment."""

import pyarrow as pa

from recsys import stream
from recsys.analytics.experiments import record_plans
from recsys.analytics.joins.joined_logs import ATTRIBUTED_LISTS
from recsys.declarations.experiments import EXPERIMENTS
from recsys.stream.arms import arm_sums


def add_jobs(wiring: stream.Wiring) -> None:
    record_plans(wiring.settings)
    rows = wiring.read(ATTRIBUTED_LISTS)
    sums = stream.fold("experiments_sums", rows, list[pa.Table], list.append, arm_sums)
    stream.write("experiments", sums, EXPERIMENTS)


flow = stream.dataflow("experiments", add_jobs)
