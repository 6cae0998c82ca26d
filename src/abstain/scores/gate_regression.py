"""Logistic regression under a normal prior, with lower bounds on weights and one offset a class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from abstain.calibration.beta import logistic

_MOST_STEPS = 50
_SETTLED = 1e-4
_SHORTEST_STEP = 1e-6


class Prior(NamedTuple):
    """Of one weight: a normal distribution, cut off below."""

    mean: float
    precision: float
    lowest: float = -math.inf


@dataclass(frozen=True)
class Solution:
    """The most probable weights and offsets.

    Attributes:
        evidence: The log-probability of the outcomes under the prior, by Laplace's approximation.
    """

    weights: np.ndarray
    offsets: np.ndarray
    evidence: float

    @classmethod
    def average(cls, solutions: Sequence[Self]) -> Self:
        """Over priors that were equally likely beforehand, each weighted by its evidence."""
        evidence = np.array([each.evidence for each in solutions])
        total = np.logaddexp.reduce(evidence)
        shares = np.exp(evidence - total)
        return cls(
            shares @ np.array([each.weights for each in solutions]),
            shares @ np.array([each.offsets for each in solutions]),
            float(total - math.log(len(solutions))),
        )


@dataclass(frozen=True)
class Regression:
    """log-odds = inputs @ weights + offsets[cells].

    Attributes:
        prior: One row a weight: the fields of its Prior.
        offset_precision: Of each offset, whose mean is 0.
    """

    inputs: np.ndarray
    outcomes: np.ndarray
    prior: np.ndarray
    cells: np.ndarray
    cell_count: int
    offset_precision: float

    def solve(self) -> Solution:
        """By Newton's method, from the prior's mean."""
        mean, precision, lowest = self.prior.T
        weights, offsets = mean.copy(), np.zeros(self.cell_count)
        loss = self._loss(weights, offsets)
        for _ in range(_MOST_STEPS):
            weight_step, offset_step, log_determinant = self._step(weights, offsets)
            length, before = 1.0, loss
            while (
                loss := self._loss(weights - length * weight_step, offsets - length * offset_step)
            ) > before + _SETTLED and length > _SHORTEST_STEP:
                length /= 2
            weights = np.maximum(weights - length * weight_step, lowest)
            offsets = offsets - length * offset_step
            if before - loss < _SETTLED:
                break
        return Solution(weights, offsets, float((np.log(precision).sum() - log_determinant) / 2 - loss))

    def _loss(self, weights: np.ndarray, offsets: np.ndarray) -> float:
        mean, precision, _ = self.prior.T
        log_odds = self.inputs @ weights + offsets[self.cells]
        penalty = precision @ (weights - mean) ** 2 + self.offset_precision * offsets @ offsets
        return float(np.logaddexp(0.0, np.where(self.outcomes, -log_odds, log_odds)).sum() + penalty / 2)

    def _step(self, weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The offsets' Hessian is diagonal, so they are eliminated first: thousands of them cost little."""
        mean, precision, lowest = self.prior.T
        chance = logistic(self.inputs @ weights + offsets[self.cells])
        residual, variance = chance - self.outcomes, chance * (1 - chance)
        weighted = self.inputs.T * variance
        offset_slope = self._by_cell(residual) + self.offset_precision * offsets
        offset_curve = self._by_cell(variance) + self.offset_precision
        cross = np.array([self._by_cell(row) for row in weighted])
        slope = residual @ self.inputs + precision * (weights - mean) - cross @ (offset_slope / offset_curve)
        curve = weighted @ self.inputs + np.diag(precision) - (cross / offset_curve) @ cross.T
        step = _bounded_step(curve, slope, weights - lowest)
        log_determinant = np.linalg.slogdet(curve)[1] + np.log(offset_curve / self.offset_precision).sum()
        return step, (offset_slope - step @ cross) / offset_curve, float(log_determinant)

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells, values, self.cell_count)


def _bounded_step(curve: np.ndarray, slope: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The step, at most `room`, that minimises step·curve·step / 2 - slope·step: an active-set method."""
    step, held = np.zeros(len(slope)), room <= 0
    for _ in range(4 * len(slope)):
        free, move = ~held, np.zeros(len(slope))
        move[free] = np.linalg.solve(curve[free][:, free], (slope - curve @ step)[free])
        blocked = np.flatnonzero(free & (step + move > room))
        if len(blocked):
            reach = (room - step)[blocked] / move[blocked]
            step = np.minimum(step + reach.min() * move, room)
            held[blocked[reach.argmin()]] = True
            continue
        step += move
        pull = np.where(held, curve @ step - slope, 0.0)
        if pull.max() <= 1e-9:
            break
        held[pull.argmax()] = False
    return step
