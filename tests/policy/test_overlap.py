import numpy as np
import pytest

import abstain
from abstain import AbstainWarning, InputError, Predictions
from abstain.policy.overlap import Sketch
from tests.support import simulated

pytestmark = pytest.mark.filterwarnings("ignore:Uneven")


def test_shared_rows_are_counted_roughly():
    data = simulated(30_000)
    assert Sketch.of(data[:20_000]).shared_rows(data[15_000:]) == pytest.approx(5000, rel=0.35)
    assert Sketch.of(data[:20_000]).shared_rows(data[20_000:]) == 0


@pytest.mark.parametrize("digits", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("sizes", [(30, 30), (300, 20_000), (20_000, 300), (5000, 5000)])
def test_rounded_outputs_do_not_look_shared(digits, sizes):
    rng = np.random.default_rng(0)
    for _ in range(10):
        first, second = (Predictions(probabilities=rng.beta(0.3, 0.3, size).round(digits)) for size in sizes)
        assert Sketch.of(first).shared_rows(second) == Sketch.of(first, len(first)).shared_rows(second) == 0


@pytest.mark.parametrize("rows", [slice(800), slice(1950, 3000)])
def test_tuning_rows_may_not_be_among_the_certifying_ones(rows):
    data = simulated(3000)
    with pytest.raises(InputError, match="share rows"):
        abstain.fit(data[:2000], max_risk=0.05, tune=data[rows])


@pytest.mark.parametrize("rows", [slice(1, 3000), slice(3000, 6000), slice(5000, 9000)])
def test_an_audit_never_says_kept_on_rows_that_the_policy_has_seen(rows):
    data = simulated(9000)
    policy = abstain.fit(data[:3000], max_risk=0.2, tune=data[3000:6000])
    assert abstain.audit(policy, data[6000:]).verdict == "kept"
    with pytest.warns(AbstainWarning, match="same rows"):
        assert abstain.audit(policy, data[rows]).verdict == "same_rows"
