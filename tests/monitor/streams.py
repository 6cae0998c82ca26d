"""A black box whose true risk is known, for the audit and the monitor."""

import functools
import warnings

import numpy as np

import abstain

CLASSES = ["well", "ill"]
UNSURE = 0.2
"""Under this confidence the box guesses; a fitted threshold lies about here."""


def rows(seed, count, risk=0.02, *, labelled=True, unsure_risk=None, ill=0.5, power=1.0, **extras):
    """`risk` is a number, one a row, or a function of the predicted class. `power` shifts confidence."""
    rng = np.random.default_rng(seed)
    predicted, confidence = (rng.random(count) < ill).astype(int), rng.random(count) ** power
    rate = risk(predicted) if callable(risk) else risk
    if unsure_risk is not None:
        rate = np.where(confidence < UNSURE, unsure_risk, rate)
    labels = predicted ^ (rng.random(count) < rate)
    return abstain.Predictions(
        predicted=predicted,
        confidence=confidence,
        labels=labels if labelled else None,
        classes=CLASSES,
        **extras,
    )


def fitted(data, **goal):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", abstain.AbstainWarning)
        return abstain.fit(data, score="msp", **(goal or {"max_risk": 0.02}))


def fitting_rows(seed=10**6, count=3000, **extras):
    return rows(seed, count, 0.001, unsure_risk=0.5, **extras)


@functools.cache
def policy(**goal):
    """By default it promises 2%."""
    return fitted(fitting_rows(), **goal)


def in_units(seed, units, size, risk, first=0):
    """Each unit's rows are copies of one: as correlated as rows can be."""
    unit = np.repeat(np.arange(units), size)
    return rows(seed, units, risk)[unit]._replace(units=unit + first)


def with_labels_on(data, mask):
    return data._replace(labels=np.where(mask, data.labels, -1))


def kinds(status):
    return {alarm.kind for alarm in status.alarms}
