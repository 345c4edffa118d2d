"""Holds `schedule`, the periodic work of `recsys up`."""
