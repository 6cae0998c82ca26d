"""Sorting by value, which NumPy vectorises. Sorting indices is several times slower."""

from functools import partial

import numpy as np

from abstain.kernels.threads import CHUNK_VALUES, run_all, thread_count


def sort_with_subset(values: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the values in order, and the chosen ones in order."""
    if len(values) <= CHUNK_VALUES or thread_count() == 1:
        return np.sort(values), np.sort(values.compress(chosen))

    ordered, subset = run_all(
        [lambda: np.partition(values, len(values) // 2), lambda: values.compress(chosen)]
    )
    parts = _halves(ordered)
    while 2 * len(parts) <= thread_count() and len(parts[0]) > CHUNK_VALUES:
        run_all([partial(part.partition, len(part) // 2) for part in parts])
        parts = [half for part in parts for half in _halves(part)]
    run_all([part.sort for part in (*parts, subset)])
    return ordered, subset


def _halves(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, [len(values) // 2])
