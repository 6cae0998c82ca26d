"""One set of predictions that the tests save in many ways."""

import numpy as np
import polars as pl

from abstain.predictions.classes import name_rows
from abstain.predictions.outputs import to_probabilities
from tests.support import simulated_arrays

CLASSES = ["crow", "jay", "wren"]
LOGITS, LABELS = simulated_arrays(rows=120, classes=3, seed=3, sharpness=1.0)
PROBABILITIES = to_probabilities(LOGITS, "logits")
NAMES = np.array(CLASSES)[LABELS]
PREDICTED = np.array(CLASSES)[LOGITS.argmax(axis=1)]
ERRORS = (NAMES != PREDICTED).tolist()
IDS = [f"img{row:03}" for row in range(len(LABELS))]

_BINARY, BINARY_LABELS = simulated_arrays(rows=120, classes=2, seed=4, sharpness=0.2)
LOG_ODDS = _BINARY[:, 1] - _BINARY[:, 0]
POSITIVE = 1 / (1 + np.exp(-LOG_ODDS))
BINARY_ERRORS = ((LOG_ODDS > 0) != BINARY_LABELS).tolist()


def by_class(values, pattern="p_{}", classes=CLASSES):
    return {pattern.format(name): column for name, column in zip(classes, values.T, strict=True)}


def frame(values=PROBABILITIES, pattern="p_{}"):
    return pl.DataFrame({"id": IDS, "label": NAMES, **by_class(values, pattern)})


def predictions(data):
    return name_rows(data.predicted, data.classes).tolist()


def account(data):
    return " ".join(data.source.account)


def assert_is_sample(data, atol=1e-12):
    """Whatever the order of its classes."""
    order = [data.class_names.index(name) for name in CLASSES] if data.classes else [0, 1, 2]
    np.testing.assert_allclose(data.probabilities[:, order], PROBABILITIES, atol=atol)
    assert data.errors.tolist() == ERRORS
