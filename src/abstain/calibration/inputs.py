"""What the two monotone calibrators ask of their arguments."""

from typing import Any

import numpy as np

from abstain.errors import InputError
from abstain.metrics.inputs import checked_pair
from abstain.predictions.arrays import as_numbers
from abstain.predictions.outputs import checked_unit_interval


def checked_probability(values: Any) -> np.ndarray:
    """Float64 values in [0, 1]. NaN stays NaN."""
    probability = np.atleast_1d(as_numbers(values, "probability")).astype(np.float64, copy=False)
    return checked_unit_interval(probability, "probability", "Pass probabilities, not logits.", 0)


def checked_outcomes(probability: Any, outcome: Any) -> tuple[np.ndarray, np.ndarray]:
    """One probability and one bool a row, for at least one row."""
    probability, outcome = checked_pair(probability, outcome, "probability", "outcome")
    if not len(outcome):
        raise InputError("There are no rows to calibrate on.")
    return checked_probability(probability), outcome
