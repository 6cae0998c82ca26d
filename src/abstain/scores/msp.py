"""Maximum softmax probability, also called softmax response."""

from dataclasses import dataclass

import numpy as np

from abstain.scores.base import Need
from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class MSP(SoftmaxScore):
    """1 - p of the predicted class. It ranks rows as `doctor_beta` does."""

    name = "msp"
    needs = (Need.CONFIDENCE,)

    def of(self, softmax: Softmax) -> np.ndarray:
        return softmax.others(softmax.odds, 0.0).sum(axis=1) / (1 + softmax.rest())

    def of_confidence(self, confidence: np.ndarray) -> np.ndarray:
        return 1 - confidence
