"""Bringing users' tables into our logs and models.

Events and items are only appended here; `jobs.catch_up` then makes Redis reflect them.
"""
