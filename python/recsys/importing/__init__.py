"""Bringing users' tables into our logs and models.

Events and items are only appended here; `runtime.catch_up` then makes Redis reflect them.
"""
