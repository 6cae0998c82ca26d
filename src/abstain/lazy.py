"""Public names that load on first use, so that a command pays only for what it runs."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def on_first_use(
    package: str, homes: Mapping[str, str], check: Callable[[str], None] = lambda name: None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    Args:
        homes: The module of each name, relative to the package; "" for a name that is a module itself.
        check: Called with a name before it is loaded.
    """
    namespace = vars(sys.modules[package])

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        check(name)
        module = importlib.import_module(f"{package}.{homes[name] or name}")
        return namespace.setdefault(name, getattr(module, name) if homes[name] else module)

    return find, lambda: sorted({*namespace["__all__"], *homes})
