"""How the gate learns: a prior starts it at the model's own ranking, and the rows move it from there."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from abstain.predictions import Predictions
from abstain.scores.gate_regression import Regression, Solution
from abstain.scores.gate_terms import ODDS_TERMS, ColumnTerm, terms
from abstain.scores.rowwise import row_slices

# Standard deviations of the prior, in log-odds of an error.
TERM_SD = 0.25
"""Of the effect of one standard deviation of a term, beyond what the odds terms say."""
COLUMN_SD = 0.5
FEATURES_SD = 0.7
"""Of the effect of all features together."""
OFFSET_SD = 0.3
BIAS_SD = 0.3
"""Of a class's bias: an offset when it is predicted, and the opposite one when it is the rival."""

MOST_CLASSES_WITH_BIAS = 32
MOST_DIRECTIONS = 64

_MEANS = {"odds": 1.0, "near_odds": 0.3, "far_odds": 0.3}
_ENSEMBLE_MEANS = {"odds": 0.3, "near_odds": 0.1, "far_odds": 0.1, "mean_member": 1.0}
# Every other term falls as the predicted class's logit rises, so with these bounds the gate does too.
_LOWEST = {"odds": 0.02, "spread": -np.inf}
_INTERCEPT = (0.0, 0.05, -np.inf)
_NO_OFFSETS = 1e9


class Training:
    """Tuning rows, read once, from which gates with and without score columns and features are fitted."""

    def __init__(self, data: Predictions, seed: int) -> None:
        self._data, self._seed = data, seed
        with_bias = data.outputs is not None and 2 < data.n_classes <= MOST_CLASSES_WITH_BIAS
        self._terms, self._shares = terms(data, with_shares=with_bias)
        # Rows with neither outputs nor a confidence start from their first score column.
        self._first = () if self._terms else (next(iter(data.scores)),)

    @cached_property
    def plain(self) -> Solution:
        """The model's own ranking, calibrated: the odds terms alone, and no offsets."""
        means = _MEANS if self._terms else {"odds": 1.0}
        prior = [_INTERCEPT, *((mean, 1.0, _LOWEST.get(name, 0.0)) for name, mean in means.items())]
        return self._solve(self._plain_inputs, prior, _NO_OFFSETS)

    def fit(self, columns: tuple[str, ...], with_features: bool) -> tuple[dict[str, Any], float]:
        """The gate's learned fields, and the log of how much likelier it makes the errors than `plain`."""
        data = self._data
        column_terms = [self._column_term(name) for name in dict.fromkeys(self._first + columns)]
        means = _ENSEMBLE_MEANS if data.n_members > 1 else _MEANS
        inputs, prior = [np.ones(len(data))], [_INTERCEPT]
        for name, values in self._terms.items():
            precision = 1.0 if name in ODDS_TERMS else self._precision(values, TERM_SD)
            inputs.append(values)
            prior.append((means.get(name, 0.0), precision, _LOWEST.get(name, 0.0)))
        for term in column_terms:
            inputs.append(term.squashed(data))
            first = term.name in self._first
            prior.append(
                (1.0, 1.0, _LOWEST["odds"])
                if first
                else (0.0, self._precision(inputs[-1], COLUMN_SD), -np.inf)
            )
        if self._shares is not None:
            inputs.extend(np.eye(data.n_classes)[:, data.predicted] - self._shares.T)
            prior += [(0.0, BIAS_SD**-2, -np.inf)] * data.n_classes
        if with_features:
            centre, directions = self._directions
            inputs.extend(self._projected(centre, directions).T)
            prior += [(0.0, FEATURES_SD**-2, -np.inf)] * directions.shape[1]
        offset_sd = OFFSET_SD if self._shares is not None else np.hypot(OFFSET_SD, BIAS_SD)
        solution = self._solve(np.stack(inputs, axis=1), prior, offset_sd**-2)

        sizes = [1, len(self._terms), len(column_terms), 0 if self._shares is None else data.n_classes]
        intercept, of_terms, of_columns, biases, of_directions = np.split(solution.weights, np.cumsum(sizes))
        feature_weights = directions @ of_directions if with_features else None
        fields = {
            "intercept": float(intercept[0] - (0.0 if feature_weights is None else centre @ feature_weights)),
            "weights": dict(zip(self._terms, of_terms.tolist(), strict=True)),
            "class_offsets": solution.offsets + (biases if len(biases) else 0.0),
            "rival_offsets": -biases if len(biases) else None,
            "classes": tuple(data.class_names) if data.outputs is None else (),
            "column_terms": tuple(
                ColumnTerm(term.name, term.centre, term.scale, weight)
                for term, weight in zip(column_terms, of_columns.tolist(), strict=True)
            ),
            "feature_weights": feature_weights,
        }
        return fields, solution.evidence - self.plain.evidence

    def _solve(
        self, inputs: np.ndarray, prior: list[tuple[float, float, float]], offset_precision: float
    ) -> Solution:
        data = self._data
        return Regression(
            inputs, data.errors, np.array(prior), data.predicted, data.n_classes, offset_precision
        ).solve()

    @cached_property
    def _plain_inputs(self) -> np.ndarray:
        own = [self._column_term(name).squashed(self._data) for name in self._first]
        return np.stack(
            [np.ones(len(self._data)), *(own or (self._terms[name] for name in ODDS_TERMS))], axis=1
        )

    @cached_property
    def _leverage(self) -> np.ndarray:
        """Each row's share of the information: a row that is surely right tells little."""
        variance = 1 / (1 + np.cosh(np.clip(self._plain_inputs @ self.plain.weights, -30, 30)))
        return variance / variance.sum()

    def _precision(self, values: np.ndarray, sd: float) -> float:
        """Of the weight of a term, so that the part of it that is news has an effect of about `sd`."""
        root = np.sqrt(self._leverage)
        known, values = self._plain_inputs * root[:, None], values * root
        news = values - known @ np.linalg.lstsq(known, values, rcond=1e-8)[0]
        return (float(news @ news) + 1e-4) / sd**2

    def _column_term(self, name: str) -> ColumnTerm:
        values = self._data.scores[name].astype(np.float64)
        values = values[np.abs(values) < 1e300]
        centre = float(np.median(values)) if len(values) else 0.0
        distances = np.abs(values - centre)
        return ColumnTerm(
            name, centre, float(np.median(distances[distances > 0])) if distances.any() else 1.0
        )

    @cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The features' mean, and a map to the leading directions of their standardised values."""
        data = self._data
        assert data.features is not None
        centre = data.features.mean(axis=0, dtype=np.float64)
        sd = np.sqrt(sum(np.square(part).sum(axis=0) for part in self._centred(centre)) / len(data))
        varies = sd > 1e-9 * np.abs(centre)
        scale = np.divide(1.0, sd, out=np.zeros_like(sd), where=varies)[:, None]
        basis = np.eye(len(centre), min(len(centre), MOST_DIRECTIONS))
        if len(centre) > MOST_DIRECTIONS:
            basis = np.random.default_rng(self._seed).normal(size=basis.shape)
            for _ in range(3):
                turned = sum(part.T @ (part @ (scale * basis)) for part in self._centred(centre))
                basis = np.linalg.qr(scale * turned)[0]
        return centre, scale * basis / np.sqrt(max(1, varies.sum()))

    def _centred(self, centre: np.ndarray) -> Iterator[np.ndarray]:
        data = self._data
        assert data.features is not None
        return (data.features[rows] - centre for rows in row_slices(len(data), len(centre)))

    def _projected(self, centre: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return np.concatenate([part @ directions for part in self._centred(centre)])
