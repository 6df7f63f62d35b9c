"""Our programs as XLA compiles them for an H100. That needs its CUDA plugin, and no card."""

import os

os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # it would warn of the sort in every program
