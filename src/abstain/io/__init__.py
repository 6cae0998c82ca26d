"""Files to Predictions, and Decisions to files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from abstain.io.reader import read, read_batches
    from abstain.io.saved import write_predictions
    from abstain.io.writer import write_decisions

__all__ = ["read", "read_batches", "write_decisions", "write_predictions"]

# Loaded on first use: saving a policy needs this package's atomic files, but not Polars.
_HOMES = {
    "read": "reader",
    "read_batches": "reader",
    "write_decisions": "writer",
    "write_predictions": "saved",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'abstain.io' has no attribute {name!r}")
    return getattr(importlib.import_module(f"abstain.io.{_HOMES[name]}"), name)
