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


class TorchWatcher:
    """A finder that finds nothing. Each import lets it see whether torch.optim has arrived."""

    def __init__(self) -> None:
        self.done = False

    def find_spec(self, *_: object, **__: object) -> None:
        if self.done:
            return
        module = sys.modules.get("torch.optim.optimizer")
        register = getattr(module, "register_optimizer_step_post_hook", None)
        if register is not None:
            self.done = True
            register(OptimizerSteps(sys.modules.get("torch")).after_step)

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
sys.meta_path = [TorchWatcher(), *sys.meta_path]
if line_buffer_output and hasattr(sys.stdout, "reconfigure"):
    sys.stdout.reconfigure(line_buffering=True)
