import itertools
import math

import numpy as np
import pytest

from abstain.monitor.sequential import HORIZON, SequentialTest

RATIOS = (1.5, 4.0)


def row_by_row(events, limit, stride):
    """The recurrence as written, in plain floats."""
    wealth, left, evidence = [0.0] * len(RATIOS), 1.0, []
    for trial, event in enumerate(events):
        if trial % stride == 0:
            stake = left - HORIZON / (HORIZON + trial + stride)
            wealth, left = [each + stake for each in wealth], left - stake
        for bet, ratio in enumerate(RATIOS):
            odds = ratio * limit / (1 - limit)
            rate = odds / (1 + odds)
            wealth[bet] *= rate / limit if event else (1 - rate) / (1 - limit)
        evidence.append(sum(wealth) / len(wealth) + left)
    return np.array(evidence)


def advanced(test, track, events):
    return test.advance(track, np.arange(1, len(events) + 1), np.cumsum(events)[:, None])


@pytest.mark.parametrize("stride", [1, 7])
def test_matches_the_plain_recurrence_however_it_is_cut(stride):
    events = np.random.default_rng(0).random(900) < np.repeat([0.1, 0.25], [600, 300])
    expected, test = row_by_row(events, 0.1, stride), SequentialTest([0.1], RATIOS, stride, 0.05, 20)
    for cuts in ([], [1, 2, 450, 899], range(13, 900, 13)):
        track = test.start()
        for part in np.split(events, cuts):
            track = advanced(test, track, part)
        assert test.log_evidence(track) == pytest.approx(math.log(expected[-1]))
        assert track.crossing.at == np.argmax(expected >= 20) + 1 > 600
        assert abs(track.crossing.at - track.crossing.trials - 600) < 60
        assert (
            track.crossing.events
            == events[track.crossing.at - track.crossing.trials : track.crossing.at].sum()
        )
        assert len(track.history) <= 20
        assert max(track.history) == pytest.approx(math.log(expected.max()), abs=1e-3)


@pytest.mark.parametrize("at_once", [False, True])
def test_the_evidence_has_mean_one_at_the_limit(at_once):
    test, mean = SequentialTest([0.3], RATIOS, 3, 0.05, 20), 0.0
    start = advanced(test, test.start(), np.array([1] * 10))
    for events in itertools.product([0, 1], repeat=7):
        track = advanced(test, start, np.array(events))
        track = test.as_one_step(start, track) if at_once else track
        mean += 0.3 ** sum(events) * 0.7 ** (7 - sum(events)) * math.exp(test.log_evidence(track))
    assert mean == pytest.approx(math.exp(test.log_evidence(start)), rel=1e-9)


def test_long_runs_neither_overflow_nor_bury_a_later_change():
    test = SequentialTest([0.02], RATIOS, 10, 0.05, 20)
    quiet = test.advance(test.start(), np.array([10**9]), np.array([[0]]))
    assert advanced(test, quiet, np.ones(40, dtype=int)).crossing.at < 10**9 + 40
    loud = test.advance(quiet, np.array([10**9]), np.array([[10**9]]))
    assert 1e9 < test.log_evidence(loud) < math.inf
