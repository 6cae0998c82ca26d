"""Public names that load on first use, so that a command pays only for what it runs."""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

_PATIENCE_SECONDS = 10


def on_first_use(
    package: str, homes: Mapping[str, str], check: Callable[[str], None] = lambda name: None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    Args:
        homes: The module of each name, relative to the package; "" for a name that is a module itself.
        check: Called with a name before it is loaded.
    """
    namespace = vars(sys.modules[package])
    # Two threads that enter one package at different modules can trip Python's check for import deadlocks.
    turn = [threading.RLock()]
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: turn.insert(0, threading.RLock()))

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        check(name)
        # The thread whose turn it is may itself be waiting for a module that this one is importing.
        held = (lock := turn[0]).acquire(timeout=_PATIENCE_SECONDS)
        try:
            module = importlib.import_module(f"{package}.{homes[name] or name}")
        finally:
            if held:
                lock.release()
        return namespace.setdefault(name, getattr(module, name) if homes[name] else module)

    return find, lambda: sorted({*namespace["__all__"], *homes})
