"""The one place where rows are split. Splits are blind to labels and scores, and keep a unit whole."""

import numpy as np

from abstain.kernels.threads import cached_property
from abstain.metrics.inputs import checked_whole
from abstain.predictions import Predictions
from abstain.predictions.checks import refuse_rows
from abstain.predictions.classes import as_text

# Each use of the user's seed has its own stream, so that none can echo the user's own shuffle.
_SHUFFLE, _ONE_A_UNIT, _TIES = range(3)


def _generator(seed: int, stream: int) -> np.random.Generator:
    return np.random.default_rng(
        np.random.SeedSequence(checked_whole(seed, "seed"), spawn_key=(0xAB57A1, stream))
    )


def tie_breaker(seed: int) -> np.random.Generator:
    """The generator that orders tied scores."""
    return _generator(seed, _TIES)


def unit_indices(data: Predictions) -> tuple[np.ndarray, int]:
    """Each row's unit as 0..count-1, and the count. Without `units`, every row is one."""
    if data.units is None:
        return np.arange(len(data)), len(data)
    names, indices = as_text(data.units)
    if "" in names:
        refuse_rows(data, indices == names.index(""), "has no unit")
    return indices, len(names)


def shuffle(data: Predictions, seed: int) -> np.ndarray:
    """Each row's place in a random order of the units. Rows of one unit share a place."""
    indices, count = unit_indices(data)
    return _generator(seed, _SHUFFLE).permutation(count)[indices]


def folds(data: Predictions, count: int, seed: int) -> np.ndarray:
    """Each row's fold, 0..count-1."""
    return shuffle(data, seed) % count


def one_row_a_unit(data: Predictions, seed: int) -> np.ndarray:
    """A mask that holds one row of each unit, drawn at random."""
    if data.units is None:
        return np.ones(len(data), dtype=bool)
    order = _generator(seed, _ONE_A_UNIT).permutation(len(data))
    _, firsts = np.unique(unit_indices(data)[0][order], return_index=True)
    chosen = np.zeros(len(data), dtype=bool)
    chosen[order[firsts]] = True
    return chosen


class Deck:
    """Shuffled rows, dealt for tuning from the top. Whatever was dealt is spent; the rest stays unseen.

    Attributes:
        size: How many units (or rows, without units) there are in all.
        spent: How many of them have been dealt.
    """

    def __init__(self, data: Predictions, seed: int) -> None:
        self._data, self._seed = data, seed
        self.size = len(data) if data.units is None else unit_indices(data)[1]
        self.spent = 0

    @cached_property
    def _places(self) -> np.ndarray:
        return shuffle(self._data, self._seed)

    def top(self, count: int) -> Predictions:
        """The first `count` units, in shuffled order. A larger count deals the same ones and more."""
        self.spent = max(self.spent, min(count, self.size))
        if count == 0:
            return self._data[:0]
        rows = np.flatnonzero(self._places < count)
        return self._data[rows[np.argsort(self._places[rows], kind="stable")]]

    def unseen(self) -> np.ndarray:
        """A mask of the rows that were never dealt."""
        return self._places >= self.spent if self.spent else np.ones(len(self._data), dtype=bool)
