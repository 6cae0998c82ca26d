"""How much each way of meeting a risk target accepts, and how often it breaks its promise.

    python -m benchmarks.coverage [FOLDER] [--methods auto msp ...] [--rows 5000] [--measure coverage]

FOLDER holds the labelled .npz files named in TARGETS; by default it is $ABSTAIN_DATA/outputs.
For other models, give --file PATH RISK once for each.

Coverage: shuffle a file, fit on the first rows, and read the share accepted of the rest (0 if refused).
Broken promises: draw the rows with replacement, so that the file is the population and its risk is exact.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import abstain
from benchmarks.score_table import print_table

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
CONFIDENCE_LEVEL = 0.95
LEAST_COVERAGE = {("msp", 1000): 0.57, ("msp", 5000): 0.755, ("auto", 1000): 0.57, ("auto", 5000): 0.778}
DEFAULT_FOLDER = Path(os.environ.get("ABSTAIN_DATA", "."), "outputs")

Files = dict[str, tuple[abstain.Predictions, float]]
"""Each file's rows and target, by name."""
Method = Callable[[abstain.Predictions, np.ndarray, float], np.ndarray]
"""From a file, the rows to fit on and the target, to whether each row of the file is accepted."""


def ours(data: abstain.Predictions, rows: np.ndarray, risk: float, **options: str) -> np.ndarray:
    try:
        policy = abstain.fit(data[rows], max_risk=risk, confidence_level=CONFIDENCE_LEVEL, **options)
    except abstain.NotCertifiable:
        return np.zeros(len(data), dtype=bool)
    return policy.apply(data).accepted


def zugzwang(data: abstain.Predictions, rows: np.ndarray, risk: float) -> np.ndarray:
    from zugzwang.core import UncertifiableRiskError, certify_threshold

    try:
        certificate = certify_threshold(data.confidence[rows], data.errors[rows], risk, 1 - CONFIDENCE_LEVEL)
    except UncertifiableRiskError:
        return np.zeros(len(data), dtype=bool)
    return data.confidence >= certificate.threshold


def mapie(data: abstain.Predictions, rows: np.ndarray, risk: float) -> np.ndarray:
    """Learn-then-Test on its default grid. Accuracy among accepted rows is the precision of "it is right"."""
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        lambda top: np.column_stack([1 - top, top]), "precision", 1 - risk, CONFIDENCE_LEVEL
    )
    controller.calibrate(data.confidence[rows], (~data.errors[rows]).astype(int))
    if controller.best_predict_param is None:
        return np.zeros(len(data), dtype=bool)
    return controller.predict(data.confidence).astype(bool)


METHODS: dict[str, Method] = {
    "uncertified": partial(ours, score="msp", method="uncertified"),
    "sgr": partial(ours, score="msp", method="sgr"),
    "mapie": mapie,
    "zugzwang": zugzwang,
    "msp": partial(ours, score="msp"),
    "auto": ours,
}


def coverage(method: Method, data: abstain.Predictions, risk: float, rows: int, seed: int) -> float:
    order = np.random.default_rng(seed).permutation(len(data))
    return float(method(data, order[:rows], risk)[order[rows:]].mean())


def broken(method: Method, data: abstain.Predictions, risk: float, rows: int, seed: int) -> float:
    accepted = method(data, np.random.default_rng(seed).integers(len(data), size=rows), risk)
    return float(data.errors[accepted].sum() > risk * accepted.sum())


MEASURES = {"coverage": coverage, "broken": broken}


def read_files(targets: dict[Path, float]) -> Files:
    for path in targets:
        if not path.exists():
            sys.exit(f"{path} is missing. Name the folder, or set ABSTAIN_DATA.")
    return {path.stem: (abstain.read(path), risk) for path, risk in targets.items()}


def benchmark_files(folder: Path) -> Files:
    return read_files({folder / f"{name}.npz": risk for name, risk in TARGETS.items()})


def table(files: Files, measure: str, rows: int, options: argparse.Namespace) -> bool:
    """Prints the figure of each file and method. True unless a target is missed."""
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    trial = MEASURES[measure]
    figures = np.array(
        [
            [[trial(METHODS[name], data, risk, rows, seed) for seed in seeds] for name in options.methods]
            for data, risk in files.values()
        ]
    )
    means = figures.mean(axis=(0, 2))
    errors = figures.mean(axis=0).std(axis=1) / np.sqrt(len(seeds))
    lines = [
        [file, files[file][1], *map("{:.3f}".format, row)]
        for file, row in zip(files, figures.mean(axis=2), strict=True)
    ]
    lines += [
        ["Mean", "", *map("{:.4f}".format, means)],
        ["Standard error", "", *map("{:.4f}".format, errors)],
    ]
    title = "Mean coverage" if measure == "coverage" else "Share of broken promises"
    print_table(f"{title}, {rows:,} rows, {len(seeds)} seeds", ["File", "Target", *options.methods], lines)
    met = True
    for name, mean, error in zip(options.methods, means, errors, strict=True):
        if measure == "coverage" and not options.file and mean < LEAST_COVERAGE.get((name, rows), 0):
            print(f"MISSED: {name} is under {LEAST_COVERAGE[name, rows]}.")
            met = False
        if measure == "broken" and name in ("msp", "auto") and mean - 3 * error > 1 - CONFIDENCE_LEVEL:
            print(f"MISSED: {name} breaks too many promises.")
            met = False
    sys.stdout.flush()
    return met


def main() -> bool:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--file", nargs=2, action="append", default=[], metavar=("PATH", "RISK"))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 5000])
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    others = read_files({Path(path): float(risk) for path, risk in options.file})
    files = others or benchmark_files(options.folder)
    results = [table(files, measure, rows, options) for measure in options.measure for rows in options.rows]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
