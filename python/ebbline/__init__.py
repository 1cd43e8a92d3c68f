"""Marks the steps of a job for `ebbline run`."""

import ctypes
from collections.abc import Callable

__all__ = ["step"]


def _find_marker() -> Callable[[], None] | None:
    # PyDLL keeps the GIL during the call, so marking a step never lets another thread in.
    try:
        marker = ctypes.PyDLL(None).ebbline_step
    except (AttributeError, OSError, TypeError):
        return None
    marker.restype = None
    return marker


_marker = _find_marker()


def step() -> None:
    """Call at the same place in each step. Does nothing when the job runs without ebbline."""
    if _marker is not None:
        _marker()
