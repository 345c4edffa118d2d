"""Two-stream joins. Pending records are in Redis, and results go to a joined log."""
