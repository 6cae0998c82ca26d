"""The table of docs/planning.md: the coverage that `plan` predicts, against real fits on 5,000 rows.

    python -m benchmarks.planning [FOLDER]

FOLDER holds the labelled .npz files named below; by default it is $ABSTAIN_DATA/outputs.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np

import abstain
from abstain.metrics import auroc

TARGETS = {
    "cifar10_resnet50_test_logits": 0.01,
    "cifar10_vgg16_probs": 0.02,
    "cifar10_resnet_ensemble4_logits": 0.01,
    "cifar100_vgg19_bn_logits": 0.1,
    "20news_cleanlab_probs": 0.02,
    "imdb_cleanlab_probs": 0.05,
    "organamnist_test_ensemble4_probs": 0.005,
    "cifar10_jpeg_resnet_ensemble4_logits": 0.02,
}
ROWS = 5000
TOLERANCE = 0.05
SMALL_PILOT, SMALL_PILOTS = 1000, 5


def fitted_coverage(data: abstain.Predictions, risk: float, score: str, seeds: int) -> np.ndarray:
    """On the rows that were not fitted on. A refusal is 0."""
    found = np.zeros(seeds)
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(data))
        try:
            policy = abstain.fit(data[order[:ROWS]], max_risk=risk, score=score)
        except abstain.NotCertifiable:
            continue
        found[seed] = policy.apply(data[order[ROWS:]]).coverage
    return found


def outlook(pilot: abstain.Predictions | None, risk: float, **assumed: float) -> tuple[float, float, float]:
    (found,) = abstain.plan(pilot, max_risk=risk, sizes=ROWS, **assumed).outlooks
    return found.coverage, *found.coverage_range


def main(folder: Path) -> None:
    warnings.simplefilter("ignore", abstain.AbstainWarning)
    print("|File (target)|Fit, MSP|Fit, auto|Plan, whole file|Plan, 1,000 rows: mean|its mean miss|", end="")
    print("fits within its range|Plan, error rate and AUROC|\n" + "|-" * 8 + "|")
    misses = []
    for name, risk in TARGETS.items():
        data = abstain.read(folder / f"{name}.npz")
        plain, auto = fitted_coverage(data, risk, "msp", 100), fitted_coverage(data, risk, "auto", 20)
        whole = outlook(data, risk)[0]
        rng = np.random.default_rng(1)
        pilots = [data[rng.permutation(len(data))[:SMALL_PILOT]] for _ in range(SMALL_PILOTS)]
        small, low, high = np.array([outlook(pilot, risk) for pilot in pilots]).T
        within = np.mean((low <= plain[:, None]) & (plain[:, None] <= high))
        area = auroc(abstain.score(data, "msp"), data.errors)
        assumed = outlook(None, risk, error_rate=float(data.errors.mean()), auroc=area)[0]
        figures = [plain.mean(), auto.mean(), whole, small.mean(), np.abs(small - plain.mean()).mean()]
        cells = "|".join(f"{figure:.3f}" for figure in figures)
        print(f"|{name} ({risk:g})|{cells}|{within:.0%}|{assumed:.3f}|", flush=True)
        misses.append([abs(whole - plain.mean()), abs(whole - auto.mean())])
    for score, worst in zip(("MSP", "auto"), np.max(misses, axis=0), strict=True):
        print(f"Largest miss against {score}: {worst:.3f} ({'met' if worst <= TOLERANCE else 'MISSED'})")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(os.environ.get("ABSTAIN_DATA", ".")) / "outputs")
