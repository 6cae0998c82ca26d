"""The step before any score: how outputs become one prediction a row."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from abstain.errors import InputError, unknown_name
from abstain.predictions.arrays import as_column
from abstain.predictions.outputs import to_log_scale, to_probabilities


@dataclass(frozen=True)
class PredictionRule:
    """How members are combined, and where two classes are divided.

    Attributes:
        combine: Average the members' "probabilities" or their "logits".
        weights: One weight a member, rescaled to sum to 1. Equal by default.
        decision_threshold: With two classes, predict the second when its probability is at least this.
    """

    combine: Literal["probabilities", "logits"] = "probabilities"
    weights: tuple[float, ...] | None = None
    decision_threshold: float | None = None

    def __post_init__(self) -> None:
        if self.combine not in ("probabilities", "logits"):
            raise unknown_name("way to combine members", self.combine, ["probabilities", "logits"])
        if self.weights is not None:
            weights = tuple(as_column(self.weights, "weights", numeric=True).tolist())
            if not all(0 <= weight < math.inf for weight in weights) or not sum(weights) > 0:
                raise InputError(f"weights must be finite, at least 0 and not all 0, but are {weights}.")
            object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "combine", str(self.combine))
        if (threshold := self.decision_threshold) is not None:
            if not isinstance(threshold, Real) or not 0 < float(threshold) < 1:
                raise InputError(f"decision_threshold must be a number between 0 and 1, not {threshold!r}.")
            object.__setattr__(self, "decision_threshold", float(threshold))

    def member_weights(self, members: int) -> np.ndarray:
        """Weights that sum to 1."""
        weights = np.ones(members) if self.weights is None else np.array(self.weights)
        if len(weights) != members:
            raise InputError(f"There are {len(weights)} weights for {members} members. Give one a member.")
        return weights / weights.sum()

    def pool(self, members: np.ndarray, kind: str) -> np.ndarray:
        """The weighted mean, in float64, on the scale that `combine` names."""
        convert = to_probabilities if self.combine == "probabilities" else to_log_scale
        total = np.zeros(members.shape[1:])
        for weight, member in zip(self.member_weights(len(members)), members, strict=True):
            if weight > 0:
                total += weight * convert(member, kind).astype(np.float64, copy=False)
        return total
