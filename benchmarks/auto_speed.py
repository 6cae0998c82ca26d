"""Time and memory of `fit` with `auto` on 50,000 × 1,000 logits, beside scikit-learn's temperature fit."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.calibration import _TemperatureScaling

import abstain
from benchmarks.temperature import CLASSES, ROWS, overconfident_logits
from benchmarks.timing import best_times, peak_memory, report

MAX_RISK = 0.1
_WHOLE_PROCESS = f"""
import sys, warnings, numpy, abstain
warnings.simplefilter("ignore")
data = abstain.Predictions(logits=numpy.load(sys.argv[1]), labels=numpy.load(sys.argv[2]))
abstain.fit(data, max_risk={MAX_RISK})
"""


def main() -> bool:
    warnings.simplefilter("ignore", abstain.errors.AbstainWarning)
    logits, labels = overconfident_logits()

    def fit(score: str) -> abstain.Policy:
        return abstain.fit(abstain.Predictions(logits=logits, labels=labels), max_risk=MAX_RISK, score=score)

    print(fit("auto").why)
    auto, gate, peer = best_times(
        lambda: fit("auto"),
        lambda: fit("gate"),
        lambda: _TemperatureScaling().fit(logits, labels),
        repeats=2,
        warm_up=False,
    )
    fast = report(f"fit with auto, {ROWS:,} × {CLASSES:,}", auto, "scikit-learn's temperature", peer, 0.5)
    report("  with the gate on a quarter of the rows, auto's dearest path", gate, "the same", peer)

    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "logits.npy"), Path(folder, "labels.npy")
        np.save(paths[0], logits)
        np.save(paths[1], labels)
        peak = peak_memory([sys.executable, "-c", _WHOLE_PROCESS, *paths])
    small = peak <= 2 * logits.nbytes
    print(
        f"Peak memory of the whole process: {peak / 1e6:.0f} MB, {peak / logits.nbytes:.2f}× the input "
        f"(target 2×: {'met' if small else 'MISSED'})"
    )
    return fast and small


if __name__ == "__main__":
    sys.exit(not main())
