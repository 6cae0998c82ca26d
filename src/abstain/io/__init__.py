"""Files to Predictions, and Decisions to files."""

from abstain.io.reader import read, read_batches
from abstain.io.saved import write_predictions

__all__ = ["read", "read_batches", "write_predictions"]
