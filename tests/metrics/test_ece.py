import math

import numpy as np
import pytest

from abstain import InputError, metrics


def test_worked_value():
    assert metrics.ece([0.95, 0.95], [1, 0]) == pytest.approx(0.45)


def test_a_confidence_of_1_is_in_the_last_bin():
    assert metrics.ece([0.92, 1, 1], [1, 1, 0], bins=10) == pytest.approx(0.3067, abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bin_holds_its_upper_edge_and_the_first_holds_0(dtype):
    confidence = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.00001], dtype)
    assert metrics.reliability(confidence, np.ones(12), bins=10).rows.tolist() == [2, *[1] * 8, 2]


def test_against_a_loop_over_bins_in_any_row_order():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.3, 1, 5000)
    correct = rng.random(5000) < confidence**2
    binned, expected = metrics.reliability(confidence, correct), 0
    for position in range(4, 15):
        inside = (position / 15 < confidence) & (confidence <= (position + 1) / 15)
        assert binned.accuracy[position] == correct[inside].mean()
        expected += inside.mean() * abs(correct[inside].mean() - confidence[inside].mean())
    assert np.isnan([binned.accuracy[:4], binned.confidence[:4]]).all()
    assert metrics.ece(confidence, correct) == pytest.approx(expected, rel=1e-12)
    assert metrics.ece(confidence[::-1], correct[::-1]) == metrics.ece(confidence, correct)


def test_half_precision_does_not_stall():
    assert metrics.ece(np.ones(6000, np.float16), np.zeros(6000, np.float16)) == 1


def test_no_rows_is_undefined():
    assert math.isnan(metrics.ece([], []))


@pytest.mark.parametrize(
    ("confidence", "bins", "message"),
    [([95], 15, "between 0 and 1"), ([np.nan], 15, "NaN"), ([1], 0, "bins"), ([1], 2.5, "bins")],
)
def test_bad_input_is_refused(confidence, bins, message):
    with pytest.raises(InputError, match=message):
        metrics.ece(confidence, [1], bins)
