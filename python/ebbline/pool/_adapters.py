"""Puts a pool beneath NumPy, PyTorch or CuPy. Arrays own their blocks, and are in no scope."""

import ctypes
import importlib
import threading
import weakref
from collections.abc import Sequence
from ctypes import c_char, c_char_p, c_int, c_uint8, c_void_p, py_object
from typing import Any

from . import _native
from ._pool import Block, Pool

_HOOKS = str(_native.FOLDER / "ebbline" / "libebbline-pool-python.so")
_SET_HANDLER = 304  # PyDataMem_SetHandler, in NumPy's table of functions
_REMEMBERED_STREAMS = 32


class _NumpyHandler(ctypes.Structure):
    _fields_ = (
        ("name", c_char * 127),
        ("version", c_uint8),
        ("context", c_void_p),
        ("functions", c_void_p * 4),
    )


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _keep_forever(*objects: object) -> None:
    """Arrays are freed even after the modules' globals."""
    _python_function("Py_IncRef", None, py_object)(objects)


def _hook(name: str) -> int:
    return ctypes.cast(ctypes.CDLL(_HOOKS)[name], c_void_p).value or 0


def use_in_numpy(pool: Pool | None = None, **options: Any) -> Pool:
    """New arrays of this thread come from `pool`, or from a new Pool(**options)."""
    major, minor = map(int, importlib.import_module("numpy").__version__.split(".")[:2])
    if (major, minor) < (1, 22):
        raise _native.PoolError("NumPy lets its allocator be replaced from 1.22 on")
    if pool and (options or pool.memory != "host"):
        raise ValueError("give either a pool of host memory or the options for one")
    pool = pool or Pool("host", **options)
    core = importlib.import_module(f"numpy.{'_core' if major > 1 else 'core'}._multiarray_umath")
    open_capsule = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
    table = ctypes.cast(open_capsule(core._ARRAY_API, None), ctypes.POINTER(c_void_p))

    hooks = (_hook(f"ebbline_numpy_{name}") for name in ("malloc", "calloc", "realloc", "free"))
    handler = _NumpyHandler(b"ebbline", 1, pool._pointer, tuple(hooks))
    name = b"mem_handler"
    _keep_forever(pool, handler, name)
    new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
    set_handler = ctypes.PYFUNCTYPE(py_object, py_object)(table[_SET_HANDLER])
    set_handler(new_capsule(ctypes.addressof(handler), name, None))
    return pool


def _device_pools(given: Sequence[Pool] | None, count: int, options: dict[str, Any]) -> list[Pool]:
    memories = [f"cuda:{device}" for device in range(count)]
    if not memories:
        raise _native.PoolError("there is no CUDA device")
    if given is None:
        return [Pool(memory, **{"peer_access": count > 1, **options}) for memory in memories]
    if options or [pool.memory for pool in given] != memories:
        raise ValueError(f"give either a pool for each of {memories} or the options for them")
    return list(given)


def use_in_torch(pools: Sequence[Pool] | None = None, **options: Any) -> list[Pool]:
    """CUDA tensors come from `pools`, one for each device, or from new ones with these options.

    Call it before PyTorch first uses CUDA. An optimizer's step is a step of the pools.
    """
    torch = importlib.import_module("torch")
    if torch.cuda.is_initialized():
        raise _native.PoolError("PyTorch has already used CUDA: call use_in_torch() earlier")
    pools = _device_pools(pools, torch.cuda.device_count(), options)
    allocator = torch.cuda.memory.CUDAPluggableAllocator(
        _HOOKS, "ebbline_torch_allocate", "ebbline_torch_free"
    )
    hooks = allocator.allocator()
    hooks.set_record_stream_fn(_hook("ebbline_torch_record_stream"))
    hooks.set_reset_fn(_hook("ebbline_torch_empty_cache"))
    hooks.set_begin_allocate_to_pool(_hook("ebbline_torch_refuse_graph"))
    # First, since it refuses a second change, which must leave the pools of the first in place.
    torch.cuda.memory.change_current_allocator(allocator)
    _keep_forever(*pools)
    attach = ctypes.CFUNCTYPE(c_int, c_int, c_void_p)(_hook("ebbline_torch_attach"))
    for device, pool in enumerate(pools):
        _native.check(attach(device, pool._pointer))

    if stepped := [pool for pool in pools if pool._needs_steps]:

        def end_step(*_arguments: object) -> None:
            for pool in stepped:
                pool.step()

        importlib.import_module("torch.optim.optimizer").register_optimizer_step_post_hook(end_step)
    return pools


class _Owner:
    """What an array's memory refers to."""

    block: Block


class _CupyStreams:
    """Keeps the streams that a pool knows from being destroyed, and retires those that rest."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._lock = threading.RLock()
        # The longest unused first.
        self._known: dict[int, tuple[object, weakref.WeakSet[_Owner]]] = {}

    def allocate(self, size: int, stream: Any) -> _Owner:
        owner = _Owner()
        with self._lock:
            entry = self._known.pop(stream.ptr, None)
            if entry is None:
                self._retire_unused()
            entry = self._known[stream.ptr] = entry or (stream, weakref.WeakSet())
            entry[1].add(owner)
        # Without the lock, since this may run the collector.
        owner.block = self._pool._allocate(size, 0, stream.ptr, "CuPy", _native.NO_SCOPE)
        return owner

    def _retire_unused(self) -> None:
        for address, (_, owners) in list(self._known.items())[:-_REMEMBERED_STREAMS]:
            # The default stream is never destroyed, and others may share it with CuPy.
            if address and not owners:
                self._pool.retire_stream(address)
                self._known.pop(address, None)


def use_in_cupy(pools: Sequence[Pool] | None = None, **options: Any) -> list[Pool]:
    """CuPy's arrays come from `pools`, one for each device, or from new ones with these options."""
    cuda = importlib.import_module("cupy").cuda
    pools = _device_pools(pools, cuda.runtime.getDeviceCount(), options)
    streams = [_CupyStreams(pool) for pool in pools]
    _keep_forever(streams)

    class OutOfMemoryError(cuda.memory.OutOfMemoryError):  # type: ignore[name-defined,misc]
        """The kind that CuPy's users catch, with the pool's message."""

        def __str__(self) -> str:
            return str(self.__cause__)

    def allocate(size: int) -> Any:
        device = cuda.runtime.getDevice()
        try:
            owner = streams[device].allocate(max(size, 1), cuda.get_current_stream(device))
        except _native.OutOfMemoryError as error:
            raise OutOfMemoryError(size, pools[device].stats().reserved) from error
        return cuda.MemoryPointer(cuda.UnownedMemory(owner.block.address, size, owner, device), 0)

    cuda.set_allocator(allocate)
    return pools
