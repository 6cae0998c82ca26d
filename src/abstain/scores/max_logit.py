"""The largest logit."""

from dataclasses import dataclass

import numpy as np

from abstain.scores.base import Need
from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class MaxLogit(SoftmaxScore):
    """-max z; for an ensemble, the members' mean. The temperature does not change it."""

    name = "max_logit"
    needs = (Need.RAW_LOGITS,)

    def of(self, softmax: Softmax) -> np.ndarray:
        return -softmax.top_logit
