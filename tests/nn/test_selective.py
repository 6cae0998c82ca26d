import numpy as np
import pytest
import torch

import abstain
from abstain import InputError
from abstain.nn import Perturbation, SelectiveModel, SelectiveNet, infer
from tests.nn.support import batches, labelled_by, mlp

PERTURBED = {"perturb": "doctor_alpha", "temperature": 0.5, "epsilon": 0.05}


def fitted(model, score, tmp_path, **options):
    data = infer(model, batches(*labelled_by(model), size=200), classes=list("abc"), **options)
    abstain.fit(data, coverage=0.7, score=score).save(tmp_path / "policy.json")
    return abstain.Policy.load(tmp_path / "policy.json")


@pytest.mark.filterwarnings("ignore::abstain.AbstainWarning")
@pytest.mark.parametrize(
    ("score", "options"),
    [
        ("msp", {}),
        ("doctor_alpha_perturbed", PERTURBED),
        ("odin", {"perturb": Perturbation("odin", 2.0, 0.1, std=[0.5])}),
        ("mutual_information", {"dropout_passes": 5, "dropout_rate": 0.2}),
        ("mahalanobis", {"features": True}),
        ("mahalanobis", {"features": "0"}),
        ("gradient_norm", {"gradient_norm": True}),
        ("selectivenet", {}),
        ("mahalanobis_perturbed", {}),
    ],
)
def test_one_call_reproduces_the_policys_score(score, options, tmp_path):
    model = SelectiveNet(mlp()[:3], 8, 3) if score == "selectivenet" else mlp()
    if score == "mahalanobis_perturbed":
        training = infer(model, batches(*labelled_by(model)), features=True)
        options = {"perturb": Perturbation.mahalanobis(training, "features", 0.05)}
    policy, x = fitted(model, score, tmp_path, **options), 2 * torch.randn(300, 5)
    decisions, expected = (
        SelectiveModel(model, policy)(x, ids=range(5, 305)),
        policy.apply(infer(model, [x], **options)),
    )
    assert np.array_equal(decisions.score, expected.score)
    assert np.array_equal(decisions.prediction, expected.prediction)
    assert decisions.coverage == pytest.approx(0.7, abs=0.15)
    assert decisions.ids[0] == 5


@pytest.mark.filterwarnings("ignore::abstain.AbstainWarning")
@pytest.mark.parametrize(
    ("score", "options", "other"),
    [
        ("doctor_alpha_perturbed", PERTURBED, PERTURBED | {"epsilon": 0.002}),
        ("doctor_alpha_perturbed", PERTURBED, PERTURBED | {"temperature": 1}),
        ("doctor_alpha_perturbed", PERTURBED, {}),
        ("msp", {"dropout_passes": 5}, {}),
        ("msp", {"dropout_passes": 5}, {"dropout_passes": 5, "dropout_rate": 0.1}),
        ("msp", {}, {"dropout_passes": 5}),
    ],
)
def test_a_policy_refuses_outputs_made_another_way(score, options, other, tmp_path):
    model = mlp()
    with pytest.raises(InputError, match=r"made|needs the score"):
        fitted(model, score, tmp_path, **options).apply(infer(model, [torch.randn(9, 5)], **other))


@pytest.mark.filterwarnings("ignore::abstain.AbstainWarning")
def test_another_model_or_a_foreign_score_is_refused(tmp_path):
    with pytest.raises(InputError, match="is for the model"):
        SelectiveModel(mlp(), fitted(mlp(), "msp", tmp_path))
    data = abstain.Predictions(logits=torch.randn(50, 3), scores={"mine": torch.rand(50)})
    with pytest.raises(InputError, match="no network made"):
        SelectiveModel(mlp(), abstain.fit(data, coverage=0.5, score="mine"))
