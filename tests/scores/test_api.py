import numpy as np
import pytest

import abstain
from abstain import InputError, Predictions
from tests.support import simulated, simulated_arrays


def test_tuning_rows_are_matched_by_class_name():
    logits, labels = simulated_arrays(600, classes=3, seed=1)
    names = np.array(["crow", "jay", "wren"])
    data = simulated(50, classes=3).replace(classes=tuple(names.tolist()))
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
