"""Arrays in reference cycles wait for Python's collector. The pool calls it in time."""

import numpy as np
from ebbline.pool import use_in_numpy

pool = use_in_numpy(hard_limit="128MiB")
for _ in range(200):
    node: dict[str, object] = {"activations": np.ones(2**20)}
    node["self"] = node
print(f"1600 MiB of arrays went through {pool.stats().peak_reserved >> 20} MiB")
