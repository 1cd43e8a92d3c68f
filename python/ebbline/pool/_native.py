"""The C ABI of <ebbline/pool.h>."""

import ctypes
import sys
from ctypes import c_char_p, c_double, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

OUT_OF_MEMORY, INVALID_ARGUMENT, NOT_LIVE = 1, 2, 3
KEEP_ALL, KEEP_STEPS, KEEP_NONE = 0, 1, 2
FULL = 1
NO_SCOPE = 1
SCOPE_DETACHED = 1
CUDA_PEER_ACCESS = 2


class PoolError(RuntimeError):
    """The driver failed, or is missing."""


class OutOfMemoryError(MemoryError):
    """Says what stood in the way, and who holds the memory."""


class NotLiveError(PoolError):
    """The block was freed, or its scope has ended."""


Collector = ctypes.CFUNCTYPE(None, c_void_p, c_int)
OutsideCall = ctypes.CFUNCTYPE(c_int, c_void_p)


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("soft_limit", c_uint64),
        ("hard_limit", c_uint64),
        ("headroom", c_uint64),
        ("retention", c_uint32),
        ("idle_steps", c_uint32),
        ("collector", Collector),
        ("collector_context", c_void_p),
        ("collection_budget", c_double),
        ("flags", c_uint64),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("alignment", c_uint64),
        ("stream", c_void_p),
        ("scope", c_uint64),
        ("label", c_uint32),
        ("flags", c_uint32),
    )


class Description(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in ("handle", "address", "size", "memory", "offset"))


def _find_library_folder() -> Path:
    home = Path(__file__).resolve().parents[2]
    if home.name in ("site-packages", "dist-packages"):
        ours = home.parents[2] / "lib"
    elif home.name == "python" and (home.parent / "CMakeLists.txt").exists():
        ours = home.parent / "build" / "lib"
    else:  # pip's --target
        ours = home / "lib"
    folders = (ours, Path(sys.prefix) / "lib")
    for folder in folders:
        if (folder / "libebbline-pool.so").exists():
            return folder
    raise ImportError(f"libebbline-pool.so is in neither {folders[0]} nor {folders[1]}")


FOLDER = _find_library_folder()
# CDLL drops the GIL in each call, so a wait for a stream holds up no other thread.
library = ctypes.CDLL(str(FOLDER / "libebbline-pool.so"))
library.ebbline_pool_error.restype = c_char_p


def check(status: int) -> int:
    if status == 0:
        return 0
    kinds = {OUT_OF_MEMORY: OutOfMemoryError, INVALID_ARGUMENT: ValueError, NOT_LIVE: NotLiveError}
    raise kinds.get(status, PoolError)(library.ebbline_pool_error().decode(errors="replace"))


def _bind(name: str, *arguments: Any) -> Any:
    function = library[f"ebbline_pool_{name}"]
    function.argtypes = arguments
    return function


create_host = _bind("create_host", c_void_p, c_void_p)
create_cuda = _bind("create_cuda", c_int, c_uint64, c_void_p, c_void_p)
destroy = _bind("destroy", c_void_p)
allocate = _bind("allocate", c_void_p, c_uint64, c_void_p, c_void_p)
free = _bind("free", c_void_p, c_uint64)
get = _bind("get", c_void_p, c_uint64, c_void_p)
label = _bind("label", c_void_p, c_char_p, c_void_p)
record_stream = _bind("record_stream", c_void_p, c_uint64, c_void_p)
retire_stream = _bind("retire_stream", c_void_p, c_void_p)
open_scope = _bind("open_scope", c_void_p, c_char_p, c_uint32, c_void_p)
close_scope = _bind("close_scope", c_void_p, c_uint64)
keep = _bind("keep", c_void_p, c_uint64, c_uint64)
step = _bind("step", c_void_p)
reclaim = _bind("reclaim", c_void_p, c_uint32, c_void_p)
retry = _bind("retry", c_void_p, OutsideCall, c_void_p)
get_stats = _bind("get_stats", c_void_p, c_void_p)
reset_peaks = _bind("reset_peaks", c_void_p)
