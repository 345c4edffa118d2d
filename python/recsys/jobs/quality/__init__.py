"""Replaying a log through the ranking code: what `recsys evaluate` and tuning share."""
