"""Runs in Flink's environment: executes each request's SQL statements in one warm JVM."""

import json
import sys
from collections import Counter

from pyflink.common import Configuration, RowKind
from pyflink.table import EnvironmentSettings, TableEnvironment


def final_rows(result):
    rows = Counter()
    with result.collect() as changes:
        for row in changes:
            added = row.get_row_kind() in (RowKind.INSERT, RowKind.UPDATE_AFTER)
            rows[tuple(row)] += 1 if added else -1
    return list(rows.elements())


def run(statements, config):
    options = Configuration()
    for name, value in config.items():
        options.set_string(name, value)
    settings = EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(options)
    session = TableEnvironment.create(settings.build())
    for statement in statements:
        if statement.startswith("EXPLAIN "):
            return session.explain_sql(statement.removeprefix("EXPLAIN "))
        result = session.execute_sql(statement)
        if statement.split()[0].upper() in ("SELECT", "WITH"):
            return final_rows(result)
        result.wait()
    return None


for request in sys.stdin:
    print("reply", json.dumps(run(**json.loads(request)), default=str), flush=True)
