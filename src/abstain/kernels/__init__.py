"""Compiled loops."""

from collections.abc import Sequence

import numpy as np


def top_class(matrix: np.ndarray) -> np.ndarray:
    """The argmax a row (ties: the lowest index); -1 where a row has NaN, +inf or only -inf."""
    top = matrix.argmax(axis=1)
    return np.where(np.isfinite(matrix[np.arange(len(matrix)), top]), top, -1)


def has_negative(array: np.ndarray) -> bool:
    """Whether any value is below 0. NaN is not."""
    return bool((array < 0).any())


def first_improper_row(matrix: np.ndarray, range_slack: float, sum_slack: float) -> int:
    """The first row that is not a probability vector, or -1. Rows with NaN are passed over."""
    sums = matrix.sum(axis=1, dtype=np.float64)
    outside = ((matrix < -range_slack) | (matrix > 1 + range_slack)).any(axis=1)
    bad = (outside | (np.abs(sums - 1) > sum_slack)) & ~np.isnan(matrix).any(axis=1)
    return int(bad.argmax()) if bad.any() else -1


def softmax_scores(
    matrix: np.ndarray,
    names: Sequence[str],
    *,
    probabilities: bool = False,
    temperature: float = 1.0,
    renyi_order: float = 2.0,
    predicted: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Float64 scores by name, in one pass; NaN for an invalid row."""
    with np.errstate(all="ignore"):
        z = (np.log(matrix, dtype=np.float64) if probabilities else matrix.astype(np.float64)) / temperature
        rows, top = np.arange(len(z)), z.argmax(axis=1) if predicted is None else predicted
        w = np.exp(z - z.max(axis=1, keepdims=True))
        own = w[rows, top].copy()
        w[rows, top] = 0
        r = w.sum(axis=1)
        return {name: {"msp": r / (r + own), "doctor_beta": r / own}[name] for name in names}


def softmax_moments(
    matrix: np.ndarray, inverse_temperature: float, probabilities: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row's logsumexp(b z), and the mean and variance of z under softmax(b z), for b > 0."""
    with np.errstate(all="ignore"):
        z = np.log(matrix, dtype=np.float64) if probabilities else matrix.astype(np.float64)
        top = z.max(axis=1)
        w = np.exp(inverse_temperature * (z - top[:, None]))
        d, total = np.where(w > 0, z - top[:, None], 0), w.sum(axis=1)
        mean = (w * d).sum(axis=1) / total
        return (
            inverse_temperature * top + np.log(total),
            top + mean,
            (w * d * d).sum(axis=1) / total - mean**2,
        )
