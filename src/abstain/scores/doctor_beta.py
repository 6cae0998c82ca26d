"""DOCTOR's D_β."""

from dataclasses import dataclass

import numpy as np

from abstain.scores.base import Need
from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class DoctorBeta(SoftmaxScore):
    """(1 - p) / p of the predicted class: the odds against it. It ranks rows as `msp` does.

    From "DOCTOR: A Simple Method for Detecting Misclassification Errors" (Granese et al., 2021).
    """

    name = "doctor_beta"
    needs = (Need.CONFIDENCE,)

    def of(self, softmax: Softmax) -> np.ndarray:
        return softmax.others(softmax.odds, 0.0).sum(axis=1) / softmax.own(softmax.odds)

    def of_confidence(self, confidence: np.ndarray) -> np.ndarray:
        return (1 - confidence) / confidence
