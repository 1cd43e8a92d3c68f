"""A memory pool with limits, collections before failure, headroom and scopes."""

from ._adapters import use_in_cupy, use_in_numpy, use_in_torch
from ._native import NotLiveError, OutOfMemoryError, PoolError
from ._pool import Block, Pool, Scope, Stats

__all__ = [
    "Block",
    "NotLiveError",
    "OutOfMemoryError",
    "Pool",
    "PoolError",
    "Scope",
    "Stats",
    "use_in_cupy",
    "use_in_numpy",
    "use_in_torch",
]
