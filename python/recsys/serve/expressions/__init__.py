"""SQL expressions over the catalogue, with DuckDB's meaning: filters, and a placement's boost.

`syntax` parses and checks the text, `compiler` binds it to columns and values, and `terms` has the
array operations that it is compiled to. No database runs, so no expression can reach one.
"""
