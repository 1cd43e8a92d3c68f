"""Pools, their blocks and their scopes."""

import ctypes
import dataclasses
import gc
import operator
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from ctypes import byref, c_uint32, c_uint64, c_void_p
from typing import TypeVar

from . import _native
from ._native import check

T = TypeVar("T")
Size = int | str

# Innermost last. Each thread and each asyncio task has its own.
_entered: ContextVar[tuple["Scope", ...]] = ContextVar("ebbline_scopes", default=())


def _natural(value: int, what: str, bits: int = 64) -> int:
    """ctypes would silently wrap anything else."""
    number = operator.index(value)
    if not 0 <= number < 2**bits:
        raise ValueError(f"{what} cannot be {number}")
    return number


def _bytes(size: Size, what: str) -> int:
    if not isinstance(size, str):
        return _natural(size, what)
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])iB|B)?", size)
    if not match:
        raise ValueError(f"{what} cannot be {size!r}: give bytes, or a size such as '1.5GiB'")
    return _natural(int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")), what)


def _make_collector() -> Callable[[int, int], None]:
    process = os.getpid()
    # gc.collect() does nothing while another thread is in it.
    one_at_a_time = threading.RLock()

    def collect(_context: int, depth: int) -> None:
        # In a forked child, finalizers would delete the parent's files.
        if os.getpid() != process or sys.is_finalizing():
            return
        with one_at_a_time:
            if depth == _native.FULL:
                gc.collect()
            elif gc.isenabled():
                gc.collect(1)

    return collect


@dataclasses.dataclass(frozen=True)
class Stats:
    """The fields of ebbline_pool_stats, in its order."""

    used: int
    pending: int
    reserved: int
    peak_used: int
    peak_reserved: int
    blocks: int
    streams: int
    allocations: int
    failures: int
    steps: int
    growths: int
    releases: int
    fences: int
    young_collections: int
    full_collections: int
    collection_ns: int


class Pool:
    """Memory of the "host" or of "cuda:N". Any thread may use it. It ends when it is collected.

    Memory that has been idle for `idle_steps` steps is released: with 0 at once, and by default
    never. With `collect`, Python's collector runs before a request fails, and early for at most
    `collection_budget` of the time.
    """

    def __init__(
        self,
        memory: str = "host",
        *,
        name: str = "",
        soft_limit: Size = 0,
        hard_limit: Size = 0,
        headroom: Size = 0,
        idle_steps: int | None = None,
        collect: bool = True,
        collection_budget: float = 0.05,
        oversubscribe: bool = False,
        peer_access: bool = False,
    ) -> None:
        device = re.fullmatch(r"cuda:(\d{1,3})", memory)
        if not device and memory != "host":
            raise ValueError(f"the memory cannot be {memory!r}: give 'host' or 'cuda:N'")
        retentions = {None: _native.KEEP_ALL, 0: _native.KEEP_NONE}
        self._collector = _native.Collector(_make_collector()) if collect else _native.Collector()
        options = _native.Options(
            struct_size=ctypes.sizeof(_native.Options),
            name=name.encode(),
            soft_limit=_bytes(soft_limit, "soft_limit"),
            hard_limit=_bytes(hard_limit, "hard_limit"),
            headroom=_bytes(headroom, "headroom"),
            retention=retentions.get(idle_steps, _native.KEEP_STEPS),
            idle_steps=_natural(idle_steps or 0, "idle_steps", 32),
            collector=self._collector,
            collection_budget=collection_budget or -1,
            flags=bool(oversubscribe),
        )
        self.memory = memory
        self._needs_steps = bool(options.idle_steps or options.soft_limit)
        self._pointer = c_void_p()
        if device:
            flags = _native.CUDA_PEER_ACCESS if peer_access else 0
            check(_native.create_cuda(int(device[1]), flags, byref(options), byref(self._pointer)))
        else:
            check(_native.create_host(byref(options), byref(self._pointer)))
        # Not at exit, when other threads and libraries may still use the memory.
        weakref.finalize(self, Pool._destroy, self._pointer).atexit = False

    @staticmethod
    def _destroy(pointer: c_void_p) -> None:
        # Blocks in the same garbage cycle are finalized later, and then get an error, not a crash.
        address, pointer.value = pointer.value, None
        _native.destroy(address)

    def __reduce__(self) -> str:
        raise TypeError("a pool cannot be copied or pickled")

    def allocate(
        self, size: Size, *, alignment: int = 0, stream: int = 0, label: str = ""
    ) -> "Block":
        """The block ends with the innermost scope, with free(), or when it is collected."""
        return self._allocate(_bytes(size, "a size"), alignment, stream, label, self._innermost())

    def _innermost(self) -> int:
        scopes = (scope._handle for scope in reversed(_entered.get()) if scope._pool is self)
        return next(filter(None, scopes), _native.NO_SCOPE)

    def _allocate(self, size: int, alignment: int, stream: int, label: str, scope: int) -> "Block":
        number = c_uint32()
        if label:
            check(_native.label(self._pointer, label.encode(), byref(number)))
        request = _native.Request(
            ctypes.sizeof(_native.Request),
            _natural(alignment, "an alignment"),
            _natural(stream, "a stream"),
            scope,
            number,
        )
        block = _native.Description()
        check(_native.allocate(self._pointer, size, byref(request), byref(block)))
        return Block(self, block.handle, size)

    def scope(self, name: str = "") -> "Scope":
        """In `with pool.scope():`, what is allocated ends with the statement, unless it is kept."""
        return Scope(self, name)

    def steps(self, batches: Iterable[T]) -> Iterator[T]:
        """Makes each turn of a loop a step, whose scope ends before the next batch is made."""
        # What the iterator itself needs is in no step.
        remaining = iter(batches)
        while True:
            with self.scope("step"):
                try:
                    batch = next(remaining)
                except StopIteration:
                    return
                yield batch
                del batch
            self.step()

    def step(self) -> None:
        """Ends a step: releases what has been idle too long, or is above the soft limit."""
        check(_native.step(self._pointer))

    def retire_stream(self, stream: int) -> None:
        """Waits for a stream and forgets it. Call this before destroying one."""
        check(_native.retire_stream(self._pointer, _natural(stream, "a stream")))

    def reclaim(self, *, garbage: bool = False) -> int:
        """Returns idle memory to the driver, after a collection if asked, and tells how much."""
        released = c_uint64()
        check(_native.reclaim(self._pointer, bool(garbage), byref(released)))
        return released.value

    def retry(
        self, call: Callable[[], T], on: type[Exception] | tuple[type[Exception], ...] = MemoryError
    ) -> T:
        """Repeats a call that raises `on`: after a reclaim, a young collection and a full one."""
        results: list[T] = []
        errors: list[BaseException] = []

        def attempt(_context: int) -> bool:
            errors.clear()
            try:
                results.append(call())
            except on as error:
                # Its frames would keep alive what the failed attempt had allocated.
                errors.append(error.with_traceback(None))
                return True
            except BaseException as error:
                errors.append(error)
            return False

        status = _native.retry(self._pointer, _native.OutsideCall(attempt), None)
        if errors and status == 0:
            raise errors.pop()
        try:
            check(status)
        except _native.OutOfMemoryError as holders:
            raise errors.pop() from holders
        return results[0]

    def stats(self) -> Stats:
        fields = (c_uint64 * (1 + len(dataclasses.fields(Stats))))()
        fields[0] = ctypes.sizeof(fields)
        check(_native.get_stats(self._pointer, fields))
        return Stats(*fields[1:])

    def reset_peaks(self) -> None:
        check(_native.reset_peaks(self._pointer))


class Scope:
    def __init__(self, pool: Pool, name: str) -> None:
        self._pool, self._name = pool, name
        self._handle = 0

    def __enter__(self) -> "Scope":
        if self._handle:
            raise ValueError("the scope is already open")
        handle = c_uint64()
        name = self._name.encode()
        check(_native.open_scope(self._pool._pointer, name, _native.SCOPE_DETACHED, byref(handle)))
        self._handle = handle.value
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_exception: object) -> None:
        handle, self._handle = self._handle, 0
        _entered.set(tuple(scope for scope in _entered.get() if scope._handle))
        check(_native.close_scope(self._pool._pointer, handle))


class Block:
    """Once it has ended, every use raises NotLiveError."""

    __slots__ = ("__weakref__", "_handle", "_pool", "size")
    # The module's globals may be gone when the last blocks are.
    _free = staticmethod(_native.free)

    def __init__(self, pool: Pool, handle: int, size: int) -> None:
        self._pool, self._handle, self.size = pool, handle, size

    def __del__(self) -> None:
        self._free(self._pool._pointer, self._handle)

    def __reduce__(self) -> str:
        raise TypeError("a block cannot be copied or pickled")

    @property
    def address(self) -> int:
        live = _native.Description()
        check(_native.get(self._pool._pointer, self._handle, byref(live)))
        return int(live.address)

    def read(self) -> bytes:
        """Copies a host block. There is no view, since that could outlive the block."""
        return bytes((ctypes.c_char * self.size).from_address(self._host_address()))

    def write(self, data: bytes, offset: int = 0) -> None:
        if not 0 <= offset <= self.size - len(data):
            raise ValueError(f"{len(data)} bytes at {offset} do not fit in a block of {self.size}")
        ctypes.memmove(self._host_address() + offset, data, len(data))

    def _host_address(self) -> int:
        if self._pool.memory != "host":
            raise ValueError(f"the host cannot address the memory of {self._pool.memory}")
        return self.address

    def keep(self, scope: Scope | None = None) -> "Block":
        """Takes the block out of its scope, or moves it to another."""
        if scope and not scope._handle:
            raise _native.NotLiveError("the scope is not open")
        place = scope._handle if scope else _native.NO_SCOPE
        check(_native.keep(self._pool._pointer, self._handle, place))
        return self

    def record_stream(self, stream: int) -> None:
        """The block is also used on that stream, so its free must wait for that one too."""
        stream = _natural(stream, "a stream")
        check(_native.record_stream(self._pool._pointer, self._handle, stream))

    def free(self) -> None:
        check(self._free(self._pool._pointer, self._handle))
