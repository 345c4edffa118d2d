"""The built-in jobs. Run one with `python -m bytewax.run dataflows.NAME`.

`all` runs the `add_jobs` of every module here. The jobs are declared in `recsys.declarations`.
"""

import os

# No job multiplies large matrices, and NumPy's idle threads spin for a while after its import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
