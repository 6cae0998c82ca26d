"""Shannon entropy."""

from dataclasses import dataclass

import numpy as np

from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class Entropy(SoftmaxScore):
    """-Σ p ln p, in nats, with 0 ln 0 = 0."""

    name = "entropy"

    def of(self, softmax: Softmax) -> np.ndarray:
        rest = softmax.rest()
        weighted = np.where(softmax.odds > 0, softmax.odds * softmax.log_odds, 0.0).sum(axis=1)
        return np.log1p(rest) - weighted / (1 + rest)
