"""Settings for every test, and for the processes that tests start."""

import os

from hypothesis import settings

# Tests run in parallel processes, so threads inside BLAS would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
