"""Fast passes over a matrix of outputs. They release the GIL, and are safe under threads and after a fork."""

from abstain.kernels.layout import SCORES
from abstain.kernels.scans import first_improper_row, has_negative, top_class
from abstain.kernels.softmax import softmax_moments, softmax_scores

__all__ = ["SCORES", "first_improper_row", "has_negative", "softmax_moments", "softmax_scores", "top_class"]
