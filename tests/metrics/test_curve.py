import math

import numpy as np
import pytest

from abstain import InputError, metrics

SCORES, ERRORS = [0.1, 0.2, 0.3, 0.4, 0.5], [0, 0, 1, 0, 1]


def test_worked_values():
    assert metrics.risk_at_coverage(SCORES, ERRORS, 0.6) == 1 / 3
    assert metrics.type_i_error(SCORES, ERRORS, 0.3) == 1 / 3
    assert metrics.type_ii_error(SCORES, ERRORS, 0.3) == 1 / 2
    assert metrics.risk_coverage_curve(SCORES, ERRORS).risk.tolist() == [0, 0, 1 / 3, 1 / 4, 2 / 5]


@pytest.mark.parametrize("seed", range(10))
def test_each_point_is_a_direct_count_and_obeys_the_gini_papers_identity(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(3 + 10 * seed, size=200) / 7
    errors = rng.random(200) < rng.uniform(0.1, 0.9)
    odds = np.mean(~errors) / errors.mean()
    curve = metrics.risk_coverage_curve(scores, errors)
    assert curve.thresholds.tolist() == sorted(set(scores))
    for threshold, coverage, risk, accepted, wrong in zip(*vars(curve).values(), strict=True):
        kept = errors[scores <= threshold]
        assert (accepted, wrong, coverage, risk) == (len(kept), kept.sum(), len(kept) / 200, kept.mean())
        assert metrics.risk_at_coverage(scores, errors, coverage) == risk
        first, second = (
            error(scores, errors, threshold) for error in (metrics.type_i_error, metrics.type_ii_error)
        )
        assert risk == pytest.approx(second / (second + odds * (1 - first)), rel=1e-12)


def test_a_coverage_inside_a_tied_block_takes_the_whole_block():
    assert metrics.risk_at_coverage([0.1, 0.3, 0.3, 0.3], [0, 0, 0, 1], 0.5) == 1 / 4


def test_rounding_does_not_add_a_row():
    assert metrics.risk_at_coverage(np.arange(100), np.arange(100) >= 55, 0.55) == 0


def test_coverage_at_risk_is_the_widest_even_past_a_bump():
    assert [metrics.coverage_at_risk(SCORES, ERRORS, risk) for risk in (0, 0.25, 0.4)] == [0.4, 0.8, 1]
    assert metrics.coverage_at_risk([1, 1, 1], [0, 0, 1], 0.02) == 0


def test_half_precision_rows_are_counted_in_integers():
    curve = metrics.risk_coverage_curve(np.linspace(0, 1, 6000).astype(np.float16), np.ones(6000, np.float16))
    assert (curve.accepted[-1], curve.wrong[-1], curve.risk[-1]) == (6000, 6000, 1)


def test_a_threshold_is_not_rounded_to_float32():
    scores = np.float32([0.1])
    assert metrics.type_i_error(scores, [0], float(scores[0])) == 0
    assert metrics.type_i_error(scores, [0], float(scores[0]) - 1e-12) == 1


def test_undefined_is_nan():
    assert math.isnan(metrics.risk_at_coverage(SCORES, ERRORS, 0))
    assert math.isnan(metrics.coverage_at_risk([], [], 0.1))
    assert math.isnan(metrics.type_i_error([1], [1], 0))
    assert math.isnan(metrics.type_ii_error([1], [0], 0))


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("risk_at_coverage", 80),
        ("coverage_at_risk", -0.1),
        ("type_i_error", math.nan),
        ("type_ii_error", None),
    ],
)
def test_bad_numbers_are_refused(metric, value):
    with pytest.raises(InputError, match="must"):
        getattr(metrics, metric)(SCORES, ERRORS, value)
