"""Dimension tables: rows from a file or a database that views and dataflows look up by key."""
