"""Views in SQL. Importing any module here but `encoding` loads DuckDB and sqlglot."""
