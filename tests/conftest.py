import os

from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("ialg", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("ialg")
