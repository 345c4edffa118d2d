"""The built-in jobs. Run one with `python -m bytewax.run dataflows.NAME`."""
