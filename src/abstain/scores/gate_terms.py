"""What the gate reads from a row. No term reads the level of the logits, and none is learned."""

from dataclasses import dataclass

import numpy as np

from abstain.errors import InputError
from abstain.predictions import Predictions
from abstain.predictions.outputs import to_log_scale
from abstain.scores.rowwise import row_slices, weighted_members

WIDEST_GAP = 750.0
"""Logits are held within this of the row's top one. It is where a probability of 0 is put."""
SHAPE_RANGE = 30.0
"""`contrast` and `spread` hold the rivals within this of the best rival, so that zeros do not swamp them."""

ODDS_TERMS = ("odds", "near_odds", "far_odds")
SHAPE_TERMS = ("margin", "contrast", "spread")
MEMBER_TERMS = ("mean_member", "surest_member")


@dataclass(frozen=True)
class ColumnTerm:
    """A score column's part in the log-odds: weight × asinh((value - centre) / scale)."""

    name: str
    centre: float
    scale: float
    weight: float = 0.0

    def __post_init__(self) -> None:
        if not (self.scale > 0 and np.isfinite([self.centre, self.scale, self.weight]).all()):
            raise InputError(f"The term of the column {self.name!r} needs finite numbers and a scale above 0")

    def squashed(self, data: Predictions) -> np.ndarray:
        with np.errstate(over="ignore"):
            standard = (data.scores[self.name].astype(np.float64) - self.centre) / self.scale
        return np.arcsinh(np.clip(standard, -1e12, 1e12))


def term_names(data: Predictions) -> tuple[str, ...]:
    """The terms that such rows have."""
    if data.outputs is None:
        return ODDS_TERMS if data.kind == "confidence" else ()
    return ODDS_TERMS + SHAPE_TERMS * (data.n_classes > 2) + MEMBER_TERMS * (data.n_members > 1)


def terms(data: Predictions, *, with_shares: bool) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """Each term by name and, if asked for, each other class's share of the remaining probability."""
    with np.errstate(all="ignore"):
        if data.outputs is None:
            if data.stated_confidence is None:
                return {}, None
            confidence = data.stated_confidence.astype(np.float64)
            return _of_odds(
                np.clip(np.log1p(-confidence) - np.log(confidence), -WIDEST_GAP, WIDEST_GAP)
            ), None
        parts = [_of_outputs(data, rows, with_shares) for rows in row_slices(len(data), data.n_classes)]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return joined, joined.pop("shares", None)


def _squash(log_odds: np.ndarray) -> np.ndarray:
    """Straight near 0 and logarithmic far from it, as a network's errors fall ever more slowly."""
    return np.arcsinh(log_odds / 2)


def _of_odds(log_odds: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "odds": _squash(log_odds),
        "near_odds": np.tanh(log_odds / 4),
        "far_odds": np.arcsinh(log_odds / 8),
    }


class _Rivals:
    """One model's other classes, measured against the predicted one.

    Attributes:
        margin: The best rival's logit less the predicted class's.
        gaps: Each class's logit less the best rival's; minus infinity for the predicted class.
        odds: exp(gaps), and `total` their sum.
        log_odds: ln((1 - p) / p) for the predicted class.
    """

    def __init__(self, outputs: np.ndarray, kind: str, predicted: np.ndarray) -> None:
        logits = to_log_scale(outputs, kind)
        gaps = logits - logits.max(axis=1, keepdims=True).astype(np.float64)
        np.maximum(gaps, -WIDEST_GAP, out=gaps)
        self.own = np.arange(len(gaps)), predicted
        own = gaps[self.own]
        gaps[self.own] = -np.inf
        best = gaps.max(axis=1)
        gaps -= best[:, None]
        self.margin, self.gaps, self.odds = best - own, gaps, np.exp(gaps)
        self.total = self.odds.sum(axis=1)
        self.log_odds = self.margin + np.log(self.total)

    def shape(self) -> dict[str, np.ndarray]:
        classes = self.gaps.shape[1]
        held = np.maximum(self.gaps, -SHAPE_RANGE)
        held[self.own] = 0.0
        mean = held.sum(axis=1) / (classes - 1)
        variance = np.maximum(np.square(held, out=held).sum(axis=1) / (classes - 1) - mean**2, 0.0)
        lead = self.margin + mean
        return {
            "margin": _squash(self.margin),
            # The mean rival's logit less the prediction's, over the standard deviation of all the logits.
            "contrast": lead / np.sqrt((variance + lead**2 / classes) * (classes - 1) / classes + 0.01),
            "spread": np.log1p(np.sqrt(variance)),
        }


def _of_outputs(data: Predictions, rows: slice, with_shares: bool) -> dict[str, np.ndarray]:
    pooled, predicted = data.pooled, data.predicted[rows]
    assert pooled.outputs is not None
    rivals = _Rivals(pooled.outputs[rows], pooled.kind, predicted)
    found = _of_odds(rivals.log_odds)
    if data.n_classes > 2:
        found |= rivals.shape()
    if data.n_members > 1:
        weights, members = zip(*weighted_members(data), strict=True)
        doubts = [_squash(_Rivals(member[rows], data.kind, predicted).log_odds) for member in members]
        found["mean_member"] = np.asarray(
            sum(weight * doubt for weight, doubt in zip(weights, doubts, strict=True))
        )
        found["surest_member"] = np.min(doubts, axis=0)
    if with_shares:
        found["shares"] = rivals.odds / rivals.total[:, None]
    return found
