"""Whole tasks that join several parts: what the commands and the schedule run."""
