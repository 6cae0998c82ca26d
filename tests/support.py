"""Data for tests: real outputs where they are at hand, and a simulated classifier."""

import os
from pathlib import Path

import numpy as np
import pytest

import abstain

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("ABSTAIN_DATA", ROOT.parent / "shared" / "data"))
OUTPUT_FILES = sorted(path.stem for path in (DATA / "outputs").glob("*.npz"))


def real_file(relative):
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"needs the real data file {relative}; set ABSTAIN_DATA to its folder")
    return path


def real_outputs(name):
    with np.load(real_file(f"outputs/{name}.npz")) as arrays:
        return abstain.Predictions(**{key: arrays[key] for key in arrays if key != "members"})


def simulated_arrays(rows=2000, classes=5, members=1, seed=0, sharpness=4.0):
    """Logits, and labels drawn from their softmax: a calibrated model whose errors can be ranked."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(rows, classes))
    logits[np.arange(rows), rng.integers(classes, size=rows)] += rng.gamma(2.0, sharpness / 2 + 1, rows)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    if members > 1:
        logits = logits + rng.normal(scale=0.7, size=(members, rows, classes))
    return logits, labels


def simulated(rows=2000, classes=5, members=1, seed=0, sharpness=4.0, **extras):
    logits, labels = simulated_arrays(rows, classes, members, seed, sharpness)
    return abstain.Predictions(logits=logits, labels=labels, **extras)


def most_broken(trials, delta):
    """The count of broken promises that a valid method exceeds once in 1,000 runs of the test."""
    from scipy.stats import binom

    return int(binom.ppf(0.999, trials, delta))
