"""The AURC of the score that `auto` picks, against MSP's: tuned on one half of a file, scored on the other.

    python -m benchmarks.auto_ranking [FILE ...]

Without files it reads every .npz in $ABSTAIN_DATA/outputs, and checks the targets.
"""

import sys
from pathlib import Path

import numpy as np

import abstain
from abstain import metrics
from abstain.scores import create
from benchmarks.coverage import DEFAULT_FOLDER
from benchmarks.score_table import print_table

SPLITS = 5
LEAST_ROWS = 1500
"""Smaller files are shown, but left out of the mean."""
MEAN_TARGET, WORST_TARGET = -0.10, 0.03


def halves(data: abstain.Predictions, seed: int) -> list[float]:
    """The AURC of msp, auto and gate, whether auto took the gate, and the ECE of msp and of gate."""
    order = np.random.default_rng(seed).permutation(len(data))
    tune, test = data[order[: len(data) // 2]], data[order[len(data) // 2 :]]
    chosen = create("auto").fit(tune)
    msp, auto, gate = (abstain.score(test, score, tune=tune) for score in ("msp", chosen, "gate"))
    return [
        *(metrics.aurc(values, test.errors) for values in (msp, auto, gate)),
        chosen.name == "gate",
        *(metrics.ece(1 - values, ~test.errors) for values in (msp, gate)),
    ]


def main(given: list[Path]) -> bool:
    paths = given or sorted(DEFAULT_FOLDER.glob("*.npz"))
    if not paths:
        sys.exit(f"There is no .npz file in {DEFAULT_FOLDER}. Name some files, or set ABSTAIN_DATA.")
    lines, changes = [], {}
    for path in paths:
        data = abstain.read(path)
        msp, auto, gate, taken, *eces = np.mean([halves(data, seed) for seed in range(SPLITS)], axis=0)
        changes[path.stem] = auto / msp - 1, len(data) >= LEAST_ROWS
        figures = [f"{auto / msp - 1:+z.1%}", round(taken * SPLITS), f"{gate / msp - 1:+z.1%}"]
        counts = [f"{len(data):,}", f"{data.errors.sum():,}"]
        lines.append([path.stem, *counts, *figures, "{:.3f} → {:.3f}".format(*eces)])
    header = ["File", "Rows", "Errors", "auto", f"Gate taken, of {SPLITS}", "gate", "ECE, msp → gate"]
    print_table("Change in held-out AURC against msp", header, lines)
    if given:
        return True
    large = [change for change, counted in changes.values() if counted]
    mean, worst = np.mean(large), max(change for change, _ in changes.values())
    met = bool(mean <= MEAN_TARGET and worst <= WORST_TARGET)
    print(
        f"\nauto: {mean:+.1%} over the {len(large)} files with {LEAST_ROWS:,} rows or more (target "
        f"{MEAN_TARGET:+.0%}); worst file {worst:+.1%} (target {WORST_TARGET:+.0%}): "
        f"{'met' if met else 'MISSED'}"
    )
    return met


if __name__ == "__main__":
    sys.exit(not main([Path(name) for name in sys.argv[1:]]))
