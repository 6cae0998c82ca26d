"""DOCTOR's D_α."""

from dataclasses import dataclass

import numpy as np

from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class DoctorAlpha(SoftmaxScore):
    """(1 - Σp²) / Σp². It ranks rows as `gini` does.

    From "DOCTOR: A Simple Method for Detecting Misclassification Errors" (Granese et al., 2021).
    """

    name = "doctor_alpha"

    def of(self, softmax: Softmax) -> np.ndarray:
        rest, squares = softmax.rest(), softmax.rest(2)
        return (2 * rest + rest**2 - squares) / (1 + squares)
