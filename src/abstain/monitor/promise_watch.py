"""The test of one promise, on labelled rows."""

import math
from dataclasses import dataclass

import numpy as np

from abstain import wording
from abstain.goals.certificate import By, Promise
from abstain.monitor.sequential import Crossing, SequentialTest, Track
from abstain.policy.promises import claim, counted_rows, fault

_ODDS_RATIOS = (1.3, 2.0, 3.0, 6.0)
_EVENTS_A_STRIDE = 0.2
_LONGEST_STRIDE = 100
_TRIALS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Named:
    """One name a row, as indices into `names`."""

    names: list[str]
    indices: np.ndarray

    def rows_of(self, name: str) -> np.ndarray:
        if name not in self.names:
            return np.zeros(len(self.indices), dtype=bool)
        return self.indices == self.names.index(name)


@dataclass(frozen=True)
class Outcomes:
    """Rows in the order in which they count.

    Attributes:
        wrong: Accepted with a wrong answer.
        waived: Rows with no label, which count in the policy's favour.
        cell: The predicted class or the group, whichever the policy's thresholds go by.
    """

    accepted: np.ndarray
    wrong: np.ndarray
    waived: np.ndarray
    true_class: Named
    cell: Named


class PromiseTest:
    def __init__(self, promise: Promise, by: By | None, delta: float, points: int) -> None:
        self.promise = promise
        self.kind, self.name = promise.kind, promise.name
        self.title = claim(promise, by)
        self.counted = f"labelled {counted_rows(promise, by)}"
        stride = min(math.ceil(_EVENTS_A_STRIDE / promise.limit), _LONGEST_STRIDE)
        self.sequence = SequentialTest([promise.limit], _ODDS_RATIOS, stride, delta, points)

    def observe(self, track: Track, outcomes: Outcomes) -> Track:
        if self.name is None:
            wrong = outcomes.wrong[outcomes.accepted]
        elif self.kind == "risk":
            wrong = outcomes.wrong[outcomes.accepted & outcomes.cell.rows_of(self.name)]
        else:
            wrong = outcomes.wrong[outcomes.true_class.rows_of(self.name) | outcomes.waived]
        for start in range(0, len(wrong), _TRIALS_AT_ONCE):
            part = wrong[start : start + _TRIALS_AT_ONCE]
            # The evidence rises only at an error, so a look there is a look after every row.
            errors = np.flatnonzero(part) + 1
            ends = np.union1d(self.sequence.step_ends(track, len(part)), errors)
            track = self.sequence.advance(track, ends, np.searchsorted(errors, ends, side="right")[:, None])
        return track

    def explain(self, crossing: Crossing) -> str:
        return (
            f"The limit of {wording.target(self.promise.limit)} is broken: after {crossing.at:,} "
            f"{self.counted}, {crossing.events:,} of the last {crossing.trials:,} were {fault(self.promise)} "
            f"({wording.percent(crossing.events / crossing.trials)})."
        )
