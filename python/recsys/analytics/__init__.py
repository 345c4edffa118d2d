"""Joins, summaries and SQL views over Arrow tables. `recsys.stream` makes operators of them."""
