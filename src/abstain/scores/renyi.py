"""Rényi entropy."""

import math
from dataclasses import dataclass

import numpy as np

from abstain.errors import InputError
from abstain.scores.entropy import Entropy
from abstain.scores.registry import register
from abstain.scores.softmax import Softmax, SoftmaxScore


@register
@dataclass(frozen=True, eq=False)
class Renyi(SoftmaxScore):
    """ln(Σ pᵃ) / (1 - a). Order 1 is `entropy`; order 2 ranks rows as `gini` does, and infinity as `msp`.

    Attributes:
        order: Any a above 0. Infinity is kept as the text "inf", since JSON has no such number.
    """

    name = "renyi"

    order: float | str = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            order = float(self.order)
        except (TypeError, ValueError):
            order = math.nan
        if not order >= 1e-12:
            raise InputError(f'order must be a positive number (from 1e-12), or "inf", not {self.order!r}.')
        object.__setattr__(self, "order", "inf" if order == math.inf else order)

    @property
    def _renyi_order(self) -> float:
        return float(self.order)

    def of(self, softmax: Softmax) -> np.ndarray:
        order = float(self.order)
        if abs(order - 1) < 1e-8:
            return Entropy(self.temperature).of(softmax)
        surprise = np.log1p(softmax.rest())
        if order == math.inf:
            return surprise
        return (np.log1p(softmax.rest(order)) - order * surprise) / (1 - order)
