import itertools
import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from abstain import InputError, metrics
from abstain.metrics.harmonic import harmonic_gap

SCORES, ERRORS = [0.1, 0.2, 0.3, 0.4, 0.5], [0, 0, 1, 0, 1]


def sample(seed, rows=300, levels=None):
    rng = np.random.default_rng(seed)
    scores = rng.random(rows)
    errors = rng.random(rows) < scores * rng.uniform(0.3, 1)
    return (scores if levels is None else np.floor(scores * levels)), errors


def errors_in_first_k(scores, errors):
    """Each error is spread evenly over its tied block."""
    _, block, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    return np.repeat(np.bincount(block, weights=errors) / sizes, sizes).cumsum()


def test_worked_values():
    expected = {
        "aurc": 0.196667,
        "e_aurc": 0.196667 - 0.13,
        "naurc": 0.246914,
        "augrc": 0.12,
        "auroc": 0.833333,
        "aupr_errors": 5 / 6,
        "aupr_correct": 11 / 12,
        "frr_at_95_trr": 1 / 3,
    }
    assert metrics.ranking_summary(SCORES, ERRORS) == pytest.approx(expected, abs=1e-6)
    singly = [
        *(getattr(metrics, name)(SCORES, ERRORS) for name in list(expected)[:5]),
        metrics.aupr(SCORES, ERRORS),
        metrics.aupr(SCORES, ERRORS, positive="correct"),
        metrics.frr_at_trr(SCORES, ERRORS),
    ]
    assert singly == pytest.approx(list(expected.values()), abs=1e-6)


def test_tied_rows_give_one_result_in_every_order():
    for rows in itertools.permutations([(0.1, 0), (0.3, 1), (0.3, 0), (0.3, 0)]):
        scores, errors = zip(*rows, strict=True)
        assert metrics.aurc(scores, errors) == pytest.approx(23 / 144)
        assert metrics.auroc(scores, errors) == pytest.approx(2 / 3)
        assert metrics.aupr(scores, errors) == pytest.approx(1 / 3)
        assert metrics.risk_coverage_curve(scores, errors).coverage.tolist() == [0.25, 1]


def test_aurc_is_the_mean_over_all_orders_of_tied_rows():
    scores, errors = [1, 1, 1, 2, 3, 3, 3], [1, 0, 0, 1, 1, 1, 0]
    areas = [
        sum(Fraction(sum((*low, 1, *high)[:k]), k) for k in range(1, 8)) / 7
        for low in itertools.permutations(errors[:3])
        for high in itertools.permutations(errors[4:])
    ]
    assert metrics.aurc(scores, errors) == pytest.approx(float(sum(areas) / len(areas)), rel=1e-14)


@pytest.mark.parametrize("levels", [None, 1, 3, 500])
@pytest.mark.parametrize("rows", [20, 3000])
def test_against_the_definitions(rows, levels):
    scores, errors = sample(rows, rows, levels)
    got, k, rate = metrics.ranking_summary(scores, errors), np.arange(1, rows + 1), errors.mean()
    wrong = errors_in_first_k(scores, errors)
    area, best = np.mean(wrong / k), np.mean(np.sort(errors).cumsum() / k)
    threshold = np.sort(scores[errors])[-math.ceil(0.95 * errors.sum() - 1e-9)]
    assert got["aurc"] == pytest.approx(area, rel=1e-12)
    assert got["e_aurc"] == pytest.approx(area - best, rel=1e-11)
    assert got["naurc"] == pytest.approx((area - best) / (rate - best), rel=1e-11)
    assert got["augrc"] == pytest.approx(np.trapezoid([0, *wrong]) / rows**2, rel=1e-12)
    assert got["augrc"] == pytest.approx((1 - got["auroc"]) * rate * (1 - rate) + rate**2 / 2, rel=1e-12)
    assert got["frr_at_95_trr"] == np.mean(scores[~errors] >= threshold)
    order = np.random.default_rng(0).permutation(rows)
    assert metrics.ranking_summary(scores[order], errors[order]) == got


@pytest.mark.parametrize("levels", [None, 1, 3, 40])
def test_against_scikit_learn(levels):
    peer = pytest.importorskip("sklearn.metrics")
    scores, errors = sample(0, levels=levels)
    assert metrics.auroc(scores, errors) == pytest.approx(peer.roc_auc_score(errors, scores))
    assert metrics.aupr(scores, errors) == pytest.approx(peer.average_precision_score(errors, scores))
    assert metrics.aupr(scores, errors, "correct") == pytest.approx(
        peer.average_precision_score(~errors, -scores)
    )
    false_rate, true_rate, _ = peer.roc_curve(errors, scores, drop_intermediate=False)
    for trr in (0, 0.5, 0.95, 1):
        assert metrics.frr_at_trr(scores, errors, trr) == pytest.approx(false_rate[true_rate >= trr].min())


@pytest.mark.parametrize("levels", [None, 2, 100_000])
def test_large_inputs_agree_whatever_the_thread_count(monkeypatch, levels):
    scores, errors = sample(0, 1_100_001, levels)
    kept = scores.copy()
    areas = set()
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("ABSTAIN_THREADS", threads)
        areas.add(metrics.aurc(scores, errors))
    expected = np.mean(errors_in_first_k(scores, errors) / np.arange(1, len(scores) + 1))
    assert list(areas) == pytest.approx([expected], rel=1e-10)
    np.testing.assert_array_equal(scores, kept)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0, 1), (0, 5000), (1022, 1025), (10**9, 10**9 + 2)])
def test_harmonic_sums(low, high):
    expected = math.fsum(1 / k for k in range(low + 1, high + 1))
    assert harmonic_gap(low, high) == pytest.approx(expected, rel=1e-13, abs=0)


def test_a_constant_score_gives_the_error_rate_and_a_perfect_one_no_excess():
    _, errors = sample(0)
    assert metrics.aurc(np.zeros(300), errors) == pytest.approx(errors.mean(), rel=1e-14)
    assert metrics.naurc(np.zeros(300), errors) == pytest.approx(1)
    assert metrics.e_aurc(errors, errors) == metrics.naurc(errors, errors) == 0


@pytest.mark.parametrize("wrong", [False, True])
def test_with_one_outcome_only_the_areas_are_defined(wrong):
    summary = metrics.ranking_summary(np.arange(80), np.full(80, wrong))
    defined = {name: value for name, value in summary.items() if not math.isnan(value)}
    assert defined == pytest.approx({"aurc": int(wrong), "e_aurc": 0, "augrc": wrong / 2})


def test_with_no_rows_nothing_is_defined():
    assert all(math.isnan(value) for value in metrics.ranking_summary([], []).values())


def test_infinite_scores_rank_and_tie_as_any_other():
    errors = [0, 1, 0, 1, 1, 0]
    scores = [-np.inf, -np.inf, 0.0, -0.0, np.inf, np.inf]
    assert metrics.ranking_summary(scores, errors) == metrics.ranking_summary([1, 1, 2, 2, 3, 3], errors)


@pytest.mark.parametrize("library", ["pandas", "polars", "torch", "column"])
def test_other_containers(library):
    wrap = {
        "pandas": lambda values: pytest.importorskip("pandas").Series(values).convert_dtypes(),
        "polars": pl.Series,
        "torch": lambda values: pytest.importorskip("torch").tensor(values),
        "column": lambda values: np.array(values)[:, None],
    }[library]
    for errors in (ERRORS, [bool(each) for each in ERRORS], [float(each) for each in ERRORS]):
        assert metrics.aurc(wrap(SCORES), wrap(errors)) == metrics.aurc(SCORES, ERRORS)


@pytest.mark.parametrize(
    ("scores", "errors", "message"),
    [
        ([1, np.nan], [0, 1], "NaN, first at row 2"),
        ([1, 2], [0, 1, 1], "2 rows, but errors has 3"),
        ([1, 2], [0, 2], "row 2 .* has 2"),
        ([1, 2], [np.nan, 1], "row 1 .* has nan"),
        ([1, 2], [True, None], "True or False"),
        ([1, 2], ["cat", "dog"], "errors must hold"),
        (["a", "b"], [0, 1], "scores must hold numbers"),
        ([[1, 2], [3, 4]], [0, 1], "one value a row"),
    ],
)
def test_bad_arrays_are_refused(scores, errors, message):
    with pytest.raises(InputError, match=message):
        metrics.aurc(scores, errors)


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        metrics.frr_at_trr(SCORES, ERRORS, 95)
    with pytest.raises(InputError, match="Did you mean 'errors'"):
        metrics.aupr(SCORES, ERRORS, "error")
