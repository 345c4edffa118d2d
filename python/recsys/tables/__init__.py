"""Bulk reading and writing of files and databases."""
