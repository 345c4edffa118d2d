"""The built-in jobs. Run one with `python -m bytewax.run dataflows.NAME`.

`all` runs the `add_jobs` of every module here. The jobs are declared in `recsys.declarations`.
"""

import gc
import os

# No job multiplies large matrices, and NumPy's idle threads spin for a while after its import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Looking for cycles among what the imports make would be a tenth of the start.
gc.set_threshold(200_000)
