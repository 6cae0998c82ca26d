"""A report's size, and its time as the rows grow, beside `fit` on the same rows.

Run: python -m benchmarks.report
"""

import sys
import warnings

import numpy as np

import abstain
from abstain.report import fit_report
from benchmarks.timing import best_times, duration
from tests.support import simulated_arrays

MOST_BYTES = 3_000_000
MOST_GROWTH = 12
"""In time, for ten times the rows: linear, with room for a sort."""


def measure(rows: int, classes: int) -> tuple[float, int]:
    """Print one line, and return the seconds that the summary took and the bytes of the page."""
    logits, labels = simulated_arrays(rows, classes, sharpness=classes**0.25 * 3)
    ids, groups = np.char.mod("case-%07d", np.arange(rows)), np.arange(rows) % 20
    data = abstain.Predictions(logits=logits.astype(np.float32), labels=labels, ids=ids, groups=groups)

    def fit() -> abstain.Policy:
        return abstain.fit(data, max_risk=0.02, score="msp")

    policy = fit()
    report = fit_report(policy, data)
    size = len(report.html().encode())
    fitting, summary, page = best_times(
        fit,
        lambda: fit_report(policy, data),
        lambda: abstain.report.Report(report.kind, report.summary).html(),
        repeats=2,
        warm_up=False,
    )
    print(
        f"{rows:,} × {classes:,}: summary {duration(summary)}, charts and page {duration(page)}, "
        f"{size / 1000:,.0f} kB; fit: {duration(fitting)}",
        flush=True,
    )
    return summary, size


def main() -> int:
    warnings.simplefilter("ignore", abstain.AbstainWarning)
    (tenth, _), (whole, size) = measure(100_000, 10), measure(1_000_000, 10)
    _, wide_size = measure(50_000, 1000)
    met = whole / tenth <= MOST_GROWTH and max(size, wide_size) < MOST_BYTES
    print(
        f"Ten times the rows take {whole / tenth:.1f}× as long to summarise (target: at most {MOST_GROWTH}×, "
        f"and pages under {MOST_BYTES / 1e6:g} MB: {'met' if met else 'MISSED'})"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
