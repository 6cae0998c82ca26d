"""The class-aware gate. docs/auto.md has the formula."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from abstain.calibration.beta import logistic
from abstain.errors import InputError, unknown_name
from abstain.predictions import Predictions
from abstain.predictions.checks import refuse_rows
from abstain.scores.base import Need, Score
from abstain.scores.gate_terms import MEMBER_TERMS, ODDS_TERMS, SHAPE_TERMS, ColumnTerm, term_names, terms
from abstain.scores.gate_training import Training
from abstain.scores.registry import register
from abstain.scores.rowwise import learned, other_width, require_finite_features, row_slices


@register
@dataclass(frozen=True, eq=False)
class Gate(Score):
    """The probability of error, by a logistic regression on the shape of a row's outputs and on its class.

    Attributes:
        use_columns: Learn from the score columns that the tuning rows have. Later rows then need them too.
        use_features: The same for features.
        weights: Of the terms in `gate_terms`, by name.
        class_offsets: Added to the log-odds by predicted class.
        rival_offsets: Added in proportion to each other class's share of the remaining probability.
        classes: For a black box, the names that `class_offsets` go with. Any other class has offset 0.
    """

    name = "gate"
    needs = ()
    learns = True
    is_probability = True

    use_columns: bool = True
    use_features: bool = True
    intercept: float | None = None
    weights: dict[str, float] = field(default_factory=dict)
    class_offsets: np.ndarray | None = None
    rival_offsets: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    column_terms: tuple[ColumnTerm, ...] = ()
    feature_weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        known = ODDS_TERMS + SHAPE_TERMS + MEMBER_TERMS
        for name in self.weights.keys() - set(known):
            raise unknown_name("term of the gate called", name, known)
        if not np.isfinite([self.intercept or 0.0, *self.weights.values()]).all():
            raise InputError("The gate's intercept and weights must be finite.")
        arrays = (self.class_offsets, self.rival_offsets, self.feature_weights)
        if any(array is not None and array.ndim != 1 for array in arrays):
            raise InputError("The gate's offsets and feature_weights must each be one list of numbers.")
        if self.classes and (self.class_offsets is None or len(self.class_offsets) != len(self.classes)):
            raise InputError("The gate needs one of class_offsets for each of its classes.")

    @property
    def fitted(self) -> bool:
        return self.intercept is not None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.column_terms)

    def settings(self) -> dict[str, object]:
        return {name: value for name, value in super().settings().items() if name != "intercept"}

    def why_not(self, data: Predictions) -> str | None:
        if lacking := self.weights.keys() - set(term_names(data)):
            if data.kind == "predicted":
                return f"needs {Need.CONFIDENCE.value}"
            if data.outputs is None:
                return f"needs {Need.OUTPUTS.value}"
            return f"needs {Need.MEMBERS.value if lacking <= set(MEMBER_TERMS) else 'over two classes'}"
        if self.rival_offsets is not None and data.outputs is None:
            return f"needs {Need.OUTPUTS.value}"
        reasons = [
            other_width("classes", len(offsets), data.n_classes)
            for offsets in (self.class_offsets, self.rival_offsets)
            if offsets is not None and not self.classes
        ]
        if self.feature_weights is not None:
            if data.features is None:
                return f"needs {Need.FEATURES.value}"
            reasons.append(other_width("features", len(self.feature_weights), data.features.shape[1]))
        return next(filter(None, reasons), None) or super().why_not(data)

    def fit(self, data: Predictions, seed: int = 0) -> Self:
        columns = tuple(data.scores)[: None if self.use_columns else int(data.kind == "predicted")]
        for name in columns:
            refuse_rows(data, np.isnan(data.scores[name]), f"has NaN in the score column {name!r}")
        with_features = self.use_features and data.features is not None
        if with_features:
            require_finite_features(data)
        return replace(self, **Training(data, seed).fit(columns, with_features)[0])

    def formula(self, data: Predictions) -> np.ndarray:
        log_odds = np.full(len(data), learned(self, self.intercept))
        values, shares = terms(data, with_shares=self.rival_offsets is not None)
        with np.errstate(all="ignore"):
            for name in sorted(self.weights):
                log_odds += self.weights[name] * values[name]
            log_odds += self._offsets(data)[data.predicted]
            if shares is not None:
                log_odds += (shares * self.rival_offsets).sum(axis=1)
            for term in self.column_terms:
                log_odds += term.weight * term.squashed(data)
            if self.feature_weights is not None:
                assert data.features is not None
                for rows in row_slices(len(data), len(self.feature_weights)):
                    effect = (np.ascontiguousarray(data.features[rows]) * self.feature_weights).sum(axis=1)
                    log_odds[rows] += np.where(np.isfinite(effect), effect, np.nan)
        return np.where(data.invalid, np.nan, logistic(log_odds))

    def _offsets(self, data: Predictions) -> np.ndarray:
        """One for each of the rows' classes, and a last one for invalid rows."""
        if self.class_offsets is None:
            return np.zeros(data.n_classes + 1)
        if not self.classes:
            return np.append(self.class_offsets, 0.0)
        named = dict(zip(self.classes, self.class_offsets.tolist(), strict=True))
        return np.array([*(named.get(name, 0.0) for name in data.class_names), 0.0])
