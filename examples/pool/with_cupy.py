"""A spike's memory goes back to the driver after five steps without it."""

import cupy  # type: ignore[import-untyped]
from ebbline.pool import use_in_cupy

pool = use_in_cupy(idle_steps=5)[0]
for length in pool.steps([2**26] + [2**20] * 10):
    cupy.empty(length)
stats = pool.stats()
print(f"{stats.peak_reserved >> 20} MiB at the peak, {stats.reserved >> 20} MiB now")
