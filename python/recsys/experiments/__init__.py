"""A/B tests: which arm a user is in, and what the arms' clicks say. No I/O."""

from recsys.experiments.assignment import Assignment, assign

__all__ = ["Assignment", "assign"]
