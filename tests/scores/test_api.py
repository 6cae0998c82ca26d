from dataclasses import dataclass

import numpy as np
import pytest

import abstain
from abstain import InputError, Predictions
from abstain.errors import AbstainWarning
from abstain.scores import Score, create, register
from abstain.scores.msp import MSP
from tests.support import simulated, simulated_arrays


def test_tuning_rows_are_matched_by_class_name():
    logits, labels = simulated_arrays(600, classes=3, seed=1)
    names = np.array(["crow", "jay", "wren"])
    data = simulated(50, classes=3)._replace(classes=tuple(names.tolist()))
    straight, moved = (
        abstain.score(
            data,
            "rel_u",
            tune=Predictions(logits=logits[:, order], classes=names[order], labels=names[labels]),
        )
        for order in ([0, 1, 2], [2, 0, 1])
    )
    assert np.array_equal(straight, moved)


@pytest.mark.parametrize(
    ("tune", "message"),
    [(None, "tune="), (simulated(classes=4), "same model"), (simulated(members=2), "same model")],
)
def test_a_learned_score_needs_other_rows_of_the_same_model(tune, message):
    with pytest.raises(InputError, match=message):
        abstain.score(simulated(50), "rel_u", tune=tune)


def test_a_column_is_a_score_unless_its_name_is_taken():
    data = simulated(3, scores={"mine": [3, 1, 2], "gini": [0, 0, 0]})
    assert abstain.score(data, ["mine", "msp"])["mine"].tolist() == [3, 1, 2]
    with pytest.raises(InputError, match="Rename it"):
        abstain.score(data, "gini")


def test_a_name_as_compare_prints_it_gives_that_score_everywhere():
    data = simulated(300)
    lines = abstain.compare(data, create("renyi", {"temperature": 2, "order": 3}), resamples=100).scores
    (name,) = (line.name for line in lines if line.name != "msp")
    expected = abstain.score(data, "renyi", temperature=2, order=3)
    assert np.array_equal(abstain.score(data, name), expected)
    assert np.array_equal(abstain.compare(data, name, resamples=100)[name].values, expected)
    assert abstain.fit(data, coverage=0.8, score=name).score.order == 3
    assert abstain.compare(data, "degre(disagreement=True)", resamples=100).skipped.keys() == {
        "degre(disagreement=True)"
    }


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gini(2)", {}, "each setting once"),
        ("gini(temperature=2, temperature=3)", {}, "each setting once"),
        ("gini(temperature=2)", {"temperature": 3}, "twice"),
        ("gini(heat=2)", {}, "no setting"),
        ("column", {}, "no score 'column'"),
    ],
)
def test_a_bad_name_is_explained(name, settings, message):
    with pytest.raises(InputError, match=message):
        abstain.score(simulated(5), name, **settings)


def test_values_about_other_predictions_come_with_a_warning():
    data = Predictions(logits=[[[0, 20.0]], [[3.0, 0]], [[3.0, 0]]])
    with pytest.warns(AbstainWarning, match="differ in 1 row,"):
        abstain.score(data, "temperature_scaled", temperature=2)


def test_register_refuses_a_score_that_could_not_work():
    @dataclass(frozen=True, eq=False)
    class NeverFitted(MSP):
        name = "never_fitted"

        def fit(self, data, seed=0):
            return self

    @dataclass(frozen=True, eq=False)
    class NoDefault(Score):
        name = "no_default"
        weight: float

    for score, message in ((NeverFitted, "learns = True"), (NoDefault, "'weight'")):
        with pytest.raises(InputError, match=message):
            register(score)
