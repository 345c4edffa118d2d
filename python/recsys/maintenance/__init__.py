"""Rebuild, verify, erase and status. Each is a loop over the jobs' declarations."""
