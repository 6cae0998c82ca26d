"""Simulated models on which the gate has something to learn."""

import numpy as np

from abstain import Predictions
from tests.support import simulated_arrays


def with_a_bad_class(rows, seed, classes=5, members=1, **extras):
    """A calibrated model, except that three in ten of its predictions of class 0 are spoiled at random."""
    logits, labels = simulated_arrays(rows, classes, members, seed)
    predicted = Predictions(logits=logits).predicted
    spoiled = (predicted == 0) & (np.random.default_rng([seed, 1]).random(rows) < 0.3)
    return Predictions(logits=logits, labels=np.where(spoiled, 1, labels), **extras)


def black_box(data, names=None):
    name = (lambda codes: codes) if names is None else np.array(names).take
    return Predictions(predicted=name(data.predicted), confidence=data.confidence, labels=name(data.labels))
