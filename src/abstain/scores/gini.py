"""The Gini selector."""

from dataclasses import dataclass

import numpy as np

from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class Gini(SoftmaxScore):
    """1 - Σp²: the chance that two draws from the softmax disagree. It ranks rows as `doctor_alpha` does.

    From "Trusting the Untrustworthy: A Cautionary Tale on the Pitfalls of Training-based Rejection Option".
    """

    name = "gini"

    def of(self, softmax: Softmax) -> np.ndarray:
        rest = softmax.rest()
        return (2 * rest + rest**2 - softmax.rest(2)) / (1 + rest) ** 2
