"""lanefold's benchmark. Run it with ./dev bench."""

import os

# These are read when NumPy loads, and an inherited value could hold a peer to one thread.
for _name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[_name]
