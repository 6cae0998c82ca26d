"""Whether a confidence of 90% is right nine times in ten."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abstain.metrics.inputs import checked_pair, checked_whole
from abstain.predictions.outputs import checked_unit_interval

_MAX_BINS = 1_000_000


@dataclass(frozen=True, eq=False)
class Reliability:
    """Rows in equal-width bins (low, high] of confidence; 0 is in the first.

    Attributes:
        edges: The bins' limits: one more value than there are bins.
        rows: How many rows each bin holds.
        confidence: Their mean confidence; NaN for an empty bin.
        accuracy: The share of them that are correct; NaN for an empty bin.
    """

    edges: np.ndarray
    rows: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray


def reliability(confidence: Any, correct: Any, bins: int = 15) -> Reliability:
    """The figures of a reliability diagram. `confidence` is the probability of the predicted class."""
    bins = checked_whole(bins, "bins", 1, _MAX_BINS)
    confidence, correct = checked_pair(confidence, correct, "confidence", "correct")
    confidence = checked_unit_interval(confidence, "confidence", "Pass probabilities, not scores.", 0)
    edges = np.arange(bins + 1) / bins
    # In the confidences' own precision, so that a float32 0.1 lies on the edge 0.1, not past it.
    tops = edges[1:].astype(confidence.dtype)
    # Summed in sorted order: the last bit then does not depend on the order of the rows.
    ordered = np.sort(confidence)
    rows = np.diff(ordered.searchsorted(tops, "right"), prepend=0)
    right = np.diff(np.sort(confidence[correct]).searchsorted(tops, "right"), prepend=0)
    total = np.bincount(np.repeat(np.arange(bins), rows), weights=ordered, minlength=bins)
    with np.errstate(invalid="ignore"):
        return Reliability(edges, rows, total / rows, right / rows)


def ece(confidence: Any, correct: Any, bins: int = 15) -> float:
    """Expected calibration error: the mean over rows of their bin's |accuracy - mean confidence|.

    Example:
        >>> round(ece([0.95, 0.95], [True, False]), 6)
        0.45
    """
    binned = reliability(confidence, correct, bins)
    rows = int(binned.rows.sum())
    gaps = binned.rows * np.abs(binned.accuracy - binned.confidence)
    return float(np.nansum(gaps)) / rows if rows else math.nan
