"""Runs once inside the job's interpreter, early in its start.

It may interrupt an import, so it imports only modules that are already loaded.
"""

import _imp
import _weakref
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # The agent puts these among the globals.
    line_buffer_output = True

    def mark_steps(count: int) -> None: ...
    def stop_reading_frames() -> None: ...
    def open_pool(name: str, memory: str) -> int: ...
    def note_segment(pool: int, size: int) -> None: ...
    def note_alloc(pool: int, block: int, size: int) -> None: ...
    def note_free(pool: int, block: int) -> None: ...
    def note_failure(pool: int, size: int) -> None: ...


# How many steps another optimizer must take in a row before it is the one that counts.
TAKEOVER_STEPS = 16


class OptimizerSteps:
    """Counts the steps of the first optimizer, or of its successor once it has stopped."""

    def __init__(self, torch: object) -> None:
        self.torch = torch
        self.is_compiling: Callable[[], bool] | None = None
        self.leader: Callable[[], object] = lambda: None
        self.rivals: dict[int, int] = {}

    def find_is_compiling(self) -> "Callable[[], bool]":
        # torch.compiler arrives after torch.optim, and only from PyTorch 2.3.
        return getattr(getattr(self.torch, "compiler", None), "is_compiling", bool)

    def after_step(self, optimizer: object, *_: object) -> None:
        # torch.compile traces this hook, and a call into the agent would break its graph.
        if (self.is_compiling or self.find_is_compiling())():
            return
        count = 1
        leader = self.leader()
        if optimizer is not leader:
            count = self.rivals[id(optimizer)] = self.rivals.get(id(optimizer), 0) + 1
            if leader is not None and count < TAKEOVER_STEPS:
                return
            self.leader = _weakref.ref(optimizer)
            self.is_compiling = self.find_is_compiling()
        self.rivals.clear()
        mark_steps(count)


def watch_optimizers(register: "Callable[[object], object]") -> None:
    register(OptimizerSteps(sys.modules.get("torch")).after_step)


def watch_cupy_pool(memory_hook: "Any") -> None:
    """CuPy keeps its hooks by thread, so this serves the thread that imports it."""
    pools: dict[int, int] = {}

    def pool_on(device: int) -> int:
        if device not in pools:
            pools[device] = open_pool("CuPy pool", f"cuda:{device}")
        return pools[device]

    def grew(device_id: int, mem_size: int, mem_ptr: int, **_: object) -> None:
        if mem_ptr:
            note_segment(pool_on(device_id), mem_size)

    def allocated(device_id: int, mem_size: int, mem_ptr: int, **_: object) -> None:
        if mem_ptr:
            note_alloc(pool_on(device_id), mem_ptr, mem_size)
        elif mem_size:
            note_failure(pool_on(device_id), mem_size)

    def freeing(device_id: int, mem_ptr: int, **_: object) -> None:
        note_free(pool_on(device_id), mem_ptr)

    members = {
        "name": "ebbline",
        "alloc_postprocess": staticmethod(grew),
        "malloc_postprocess": staticmethod(allocated),
        "free_preprocess": staticmethod(freeing),
    }
    type("PoolWatcher", (memory_hook,), members)().__enter__()


class ImportWatcher:
    """A finder that finds nothing. Each import lets it see whether a framework has arrived."""

    def __init__(self) -> None:
        self.awaited: dict[tuple[str, str], Callable[[Any], None]] = {
            ("torch.optim.optimizer", "register_optimizer_step_post_hook"): watch_optimizers,
            ("cupy.cuda", "MemoryHook"): watch_cupy_pool,
        }

    def find_spec(self, *_: object, **__: object) -> None:
        for module, name in tuple(self.awaited):
            # Not getattr, which a module that is half made may answer by importing.
            found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
            if found is not None and (watch := self.awaited.pop((module, name), None)):
                watch(found)

    def find_module(self, *_: object) -> None:
        """Older code still asks finders this way."""

    def invalidate_caches(self) -> None:
        """There are none."""


def stop_before_shutdown() -> None:
    namespace: Any = type(sys.implementation)
    atexit = _imp.create_builtin(namespace(name="atexit"))
    _imp.exec_builtin(atexit)
    atexit.register(stop_reading_frames)


stop_before_shutdown()
# A new list, because the import that we interrupt may be iterating over the old one.
sys.meta_path = [ImportWatcher(), *sys.meta_path]
if line_buffer_output and hasattr(sys.stdout, "reconfigure"):
    sys.stdout.reconfigure(line_buffering=True)
