"""What the scores of one softmax share: a temperature, terms that do not saturate, and one fused pass."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from abstain.errors import InputError
from abstain.predictions import Predictions
from abstain.scores.base import Need, Score


class Softmax:
    """One model's rows in plain float64, as odds against the top class.

    1 - max p is exactly 0 from a logit gap of 37, whereas these odds keep their digits up to 700.
    """

    def __init__(self, logits: np.ndarray, predicted: np.ndarray, temperature: float) -> None:
        self.logits = logits.astype(np.float64)
        self._columns = np.arange(logits.shape[1])
        self._is_predicted = self._columns == predicted[:, None]
        self.top_logit = self.logits.max(axis=1)
        self.temperature = temperature

    @cached_property
    def log_odds(self) -> np.ndarray:
        """ln(p / max p) of every class."""
        return (self.logits - self.top_logit[:, None]) / self.temperature

    @cached_property
    def odds(self) -> np.ndarray:
        """p / max p of every class."""
        return np.exp(self.log_odds)

    def rest(self, power: float = 1.0) -> np.ndarray:
        """The sum of odds to this power over all classes but the top one."""
        is_top = self._columns == self.logits.argmax(axis=1)[:, None]
        return np.where(is_top, 0.0, np.exp(power * self.log_odds)).sum(axis=1)

    def own(self, values: np.ndarray) -> np.ndarray:
        """The predicted class's entry of each row."""
        return np.where(self._is_predicted, values, 0.0).sum(axis=1)

    def others(self, values: np.ndarray, blank: float) -> np.ndarray:
        """The rows with `blank` in place of the predicted class's entry."""
        return np.where(self._is_predicted, blank, values)


@dataclass(frozen=True, eq=False)
class SoftmaxScore(Score):
    """A score of softmax(logits / temperature), with nothing to fit. An ensemble is pooled first.

    Attributes:
        temperature: Above 1 it flattens the probabilities, below 1 it sharpens them.
    """

    temperature: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.temperature, Real) or not 1e-30 <= float(self.temperature) <= 1e30:
            raise InputError(
                f"temperature must be a positive, finite number (1e-30 to 1e30), not {self.temperature!r}."
            )
        object.__setattr__(self, "temperature", float(self.temperature))

    @abstractmethod
    def of(self, softmax: Softmax) -> np.ndarray:
        """The definition, for one model."""

    def of_confidence(self, confidence: np.ndarray) -> np.ndarray:
        """The definition for a black box. Only a score that needs no more than a confidence has one."""
        raise InputError(f"The score {self.label!r} needs {Need.OUTPUTS.value}.")

    def why_not(self, data: Predictions) -> str | None:
        if data.kind == "confidence" and self.temperature != 1 and Need.CONFIDENCE in self.needs:
            return f"needs {Need.OUTPUTS.value} to apply a temperature"
        return super().why_not(data)

    def formula(self, data: Predictions) -> np.ndarray:
        with np.errstate(all="ignore"):
            if data.stated_confidence is not None:
                values = self.of_confidence(data.stated_confidence)
            elif self._averages_members(data):
                values = _member_mean(data, lambda z: self.of(Softmax(z, data.predicted, self.temperature)))
            else:
                logits = data.pooled.log_scale
                assert logits is not None
                values = self.of(Softmax(logits, data.predicted, self.temperature))
        return np.where(data.invalid, np.nan, values)

    def _averages_members(self, data: Predictions) -> bool:
        """Pooled probabilities have lost the logits' level, so a score that reads it is averaged instead."""
        return data.n_members > 1 and Need.RAW_LOGITS in self.needs


def _member_mean(data: Predictions, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    assert data.outputs is not None
    total = np.zeros(len(data))
    for weight, member in zip(data.rule.member_weights(data.n_members), data.outputs, strict=True):
        if weight > 0:
            total += weight * score(member)
    return total
