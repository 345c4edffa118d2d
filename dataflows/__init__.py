"""The built-in jobs. Run one with `python -m bytewax.run dataflows.NAME`."""

import os

# No job multiplies large matrices, and NumPy's idle threads spin for a while after its import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
