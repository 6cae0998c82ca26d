"""The cheapest threshold, given what an error and a review cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from abstain.errors import InputError
from abstain.goals.base import EstimatedGoal, Rows
from abstain.goals.ranking import Ranking
from abstain.predictions.arrays import as_numbers


@dataclass(frozen=True)
class CostGoal(EstimatedGoal):
    """Minimise the mean cost of a row. A reviewed row is taken to end up right.

    Attributes:
        error_cost: The cost of accepting a wrong answer, or a matrix [true class, predicted class].
        review_cost: The cost of sending a row to a person.
    """

    method = "cost"

    error_cost: Any
    review_cost: float

    def __post_init__(self) -> None:
        for option, value in (("error_cost", self.error_cost), ("review_cost", self.review_cost)):
            if value is None:
                raise InputError("Costs need both error_cost (--error-cost) and review_cost (--review-cost).")
            costs = as_numbers(value, option)
            if not (np.isfinite(costs) & (costs >= 0)).all():
                raise InputError(f"{option} must be finite and at least 0.")
            object.__setattr__(self, option, costs.tolist())
        if np.ndim(self.review_cost):
            raise InputError("review_cost must be one number.")

    @property
    def aim(self) -> str:
        error = "a matrix of error costs" if np.ndim(self.error_cost) else f"{self.error_cost:g} an error"
        return f"the lowest cost, with {error} and {self.review_cost:g} a review"

    def _accepted_costs(self, rows: Rows) -> np.ndarray:
        costs = as_numbers(self.error_cost, "error_cost").astype(np.float64)
        if costs.ndim == 0:
            return costs * rows.errors
        count = len(rows.classes)
        if costs.shape != (count, count):
            raise InputError(
                f"error_cost has shape {costs.shape}, but must be one number or {count} × {count}: "
                "a row for each true class and a column for each predicted one."
            )
        return costs[rows.labels, rows.predicted]

    def cheapest(self, rows: Rows, cuts: np.ndarray) -> int:
        """The cheapest of these cuts, which rise and may start with 0. Ties go to the widest."""
        extra = self._accepted_costs(rows)[np.argsort(rows.scores)] - self.review_cost
        totals = np.concatenate([[0.0], np.cumsum(extra)])[cuts]
        rounding = 1e-12 * np.abs(extra).sum()
        return int(cuts[totals <= totals.min() + rounding][-1])

    def threshold(self, rows: Rows) -> float | None:
        ranking = Ranking(rows.scores)
        cut = self.cheapest(rows, np.concatenate([[0], ranking.cuts]))
        return ranking.middle_after(cut) if cut else None

    def note(self, rows: Rows, accepted: np.ndarray) -> str:
        """What the rule costs on these rows, beside the two rules that need no score."""
        costs = self._accepted_costs(rows)
        return (
            f"Estimated cost of a row: {np.where(accepted, costs, self.review_cost).mean():.4g}, against "
            f"{costs.mean():.4g} with no review and {self.review_cost:.4g} with every row reviewed."
        )
