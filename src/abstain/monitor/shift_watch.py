"""Tests that need no labels: have the scores, or the mix of predicted classes, moved since the fit?"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from abstain import wording
from abstain.decisions import Decisions
from abstain.errors import listing
from abstain.monitor.sequential import Crossing, SequentialTest, Track
from abstain.policy.policy import Policy

_ODDS_RATIOS = (1.2, 2.0, 5.0)
_STRIDE = 50
_ROWS_AT_ONCE = 2**16
_CLASSES_WATCHED = 10


def _dkw_margin(rows: int, delta: float) -> float:
    """A distribution function lies this near that of its sample, everywhere, but for a chance of `delta`."""
    return math.sqrt(math.log(2 / delta) / (2 * rows))


class ShiftTest(ABC):
    """Rows fall into bins. For each of some sets of bins, one column bets on a rise and one on a fall.

    The shares at fit time are only estimates, so half of `delta` buys a margin around them.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    name = None
    counted = "rows"

    def __init__(
        self, sets: np.ndarray, shares: np.ndarray, margin: float, delta: float, points: int
    ) -> None:
        """`sets` is a mask of shape (bins, sets)."""
        limits = np.concatenate([shares, 1 - shares]) + margin
        self._possible = np.flatnonzero(limits < 1)
        self._shares = shares
        self._columns = np.hstack([sets, ~sets])[:, self._possible].astype(np.float64)
        self.sequence = SequentialTest(
            limits[self._possible].tolist(), _ODDS_RATIOS, _STRIDE, delta / 2, points
        )

    @abstractmethod
    def bins(self, decisions: Decisions) -> np.ndarray:
        """Each row's bin."""

    @abstractmethod
    def _finding(self, which: int, now: float, then: float, rows: str) -> str:
        """A sentence on the share of one set."""

    def observe(self, track: Track, bins: np.ndarray) -> Track:
        width = len(self._columns)
        for start in range(0, len(bins), _ROWS_AT_ONCE):
            part = bins[start : start + _ROWS_AT_ONCE]
            ends = self.sequence.step_ends(track, len(part))
            steps = np.repeat(np.arange(len(ends)) * width, np.diff(ends, prepend=0))
            counts = np.bincount(steps + part, minlength=len(ends) * width).reshape(-1, width)
            track = self.sequence.advance(
                track, ends, (counts.cumsum(axis=0) @ self._columns).astype(np.int64)
            )
        return track

    def explain(self, crossing: Crossing) -> str:
        fell, which = divmod(int(self._possible[crossing.column]), len(self._shares))
        share = crossing.events / crossing.trials
        rows = f"of rows {crossing.at - crossing.trials + 1:,} to {crossing.at:,}"
        finding = self._finding(which, 1 - share if fell else share, float(self._shares[which]), rows)
        return (
            f"{finding} New rows differ from those that the policy was fitted on. That alone does not show "
            "that more answers are wrong: labels would tell."
        )


class ScoreShift(ShiftTest):
    kind = "scores"
    title = "the scores are spread as at fit time"

    def __init__(self, policy: Policy, delta: float, points: int) -> None:
        reference = policy.evidence.reference
        self._thresholds = np.array(reference.thresholds)
        self._policy_threshold = policy.threshold if policy.by is None else None
        above = np.tri(len(self._thresholds) + 1, len(self._thresholds), -1, dtype=bool)
        shares = 1 - np.array(reference.at_or_below) / reference.rows
        super().__init__(above, shares, _dkw_margin(reference.rows, delta / 2), delta, points)

    def bins(self, decisions: Decisions) -> np.ndarray:
        # NaN sorts last, so a flood of invalid rows is a shift too.
        return np.searchsorted(self._thresholds, np.where(decisions.predicted < 0, np.nan, decisions.score))

    def _finding(self, which: int, now: float, then: float, rows: str) -> str:
        threshold = self._thresholds[which]
        level = "the policy's threshold" if threshold == self._policy_threshold else f"{threshold:.3g}"
        return (
            f"The model is {'less' if now > then else 'more'} sure than it was: {wording.percent(now)} "
            f"{rows} scored above {level}, against {wording.percent(then)} at fit time."
        )


class ClassShift(ShiftTest):
    kind = "classes"
    title = "the classes are predicted as often as at fit time"

    def __init__(self, policy: Policy, delta: float, points: int) -> None:
        table, rows = policy.evidence.breakdown.predicted_class, policy.evidence.breakdown.overall.rows
        watched = sorted(range(len(table)), key=lambda index: -table[index].rows)[:_CLASSES_WATCHED]
        self._names = [table[index].name for index in watched]
        # The last bin takes every other class, and invalid rows.
        self._bin_of = np.full(len(table) + 1, len(watched))
        self._bin_of[watched] = np.arange(len(watched))
        shares = np.array([table[index].rows for index in watched]) / rows
        # One class's share is the difference of two points of a distribution function.
        margin = 2 * _dkw_margin(rows, delta / 2)
        super().__init__(np.eye(len(watched) + 1, len(watched), dtype=bool), shares, margin, delta, points)

    def bins(self, decisions: Decisions) -> np.ndarray:
        return self._bin_of[np.minimum(decisions.predicted, len(self._bin_of) - 1)]

    def _finding(self, which: int, now: float, then: float, rows: str) -> str:
        return (
            f"The mix of classes moved: {wording.percent(now)} {rows} were predicted to be "
            f"{listing([self._names[which]])}, against {wording.percent(then)} at fit time."
        )
