"""Exporting lists and vectors to files, databases and Redis."""
