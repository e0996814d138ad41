"""lanefold's benchmark. Run it with ./dev bench."""

import os

# It is read when NumPy loads, and an inherited value could hold a peer to one thread.
os.environ.pop("OPENBLAS_NUM_THREADS", None)
