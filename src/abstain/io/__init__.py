"""Files to Predictions, and Decisions to files."""

from typing import TYPE_CHECKING

from abstain.lazy import on_first_use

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
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
