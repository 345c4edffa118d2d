"""Offline evaluation and tuning, by replaying a log through the serving code."""
