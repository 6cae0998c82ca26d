"""A score that came with the data: the user's own, or one that a network produced."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from abstain.predictions import Predictions
from abstain.scores.base import Score
from abstain.scores.registry import register


@register
@dataclass(frozen=True, eq=False)
class Column(Score):
    """The entry `column` of `Predictions.scores`, as it is. Ask for it by that entry's name."""

    name = "column"
    needs = ()

    column: str = ""

    def formula(self, data: Predictions) -> np.ndarray:
        return np.where(data.invalid, np.nan, data.scores[self.column])

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def label(self) -> str:
        return self.column

    def settings(self) -> Mapping[str, object]:
        return {}
