"""The energy score."""

from dataclasses import dataclass

import numpy as np

from abstain.scores.base import Need
from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class Energy(SoftmaxScore):
    """-T logsumexp(z / T); for an ensemble, the members' mean."""

    name = "energy"
    needs = (Need.RAW_LOGITS,)

    def of(self, softmax: Softmax) -> np.ndarray:
        return -softmax.top_logit - self.temperature * np.log1p(softmax.rest())
