import math

import pytest
import torch
from torch import nn

from abstain import InputError
from abstain.nn import (
    AbstainingNetwork,
    ConfidNet,
    Network,
    SelfAdaptiveLoss,
    confidnet_loss,
    gamblers_loss,
    infer,
    selectivenet_loss,
)
from abstain.nn.losses import mean_entropy
from tests.nn.support import mlp

LOGITS, FIRST = torch.tensor([[2.0, 1.0, 0.0]]), torch.tensor([0])


def with_cross_entropy(*values):
    right = torch.tensor(values).neg().exp()
    return torch.stack([right, 1 - right], dim=1).log()


def test_selectivenet():
    logits, auxiliary, labels = (
        with_cross_entropy(0.2, 1.0),
        with_cross_entropy(0.4, 0.6),
        torch.tensor([0, 0]),
    )
    selection = torch.tensor([[0.9], [0.3]])
    assert selectivenet_loss(logits, selection, auxiliary, labels, 0.8).item() == pytest.approx(
        (1.68 + 0.5) / 2
    )
    # Coverage over the target costs nothing, and none at all divides nothing by zero.
    assert selectivenet_loss(logits, selection, auxiliary, labels, 0.1).item() == pytest.approx(
        (0.4 + 0.5) / 2
    )
    assert selectivenet_loss(logits, 0 * selection, auxiliary, labels, 0.5).item() == pytest.approx(
        (8 + 0.5) / 2
    )


def test_deep_gamblers():
    assert gamblers_loss(LOGITS, FIRST, 2.2).item() == pytest.approx(0.347908, abs=1e-6)
    assert gamblers_loss(torch.tensor([[0.0, 500.0, 0.0]]), FIRST, 2.0).item() == pytest.approx(
        500 - math.log(1.5)
    )
    with pytest.raises(InputError, match="over 1"):
        gamblers_loss(LOGITS, FIRST, 1.0)


def test_self_adaptive_training_keeps_a_running_mean_for_each_row():
    loss = SelfAdaptiveLoss(rows=3)
    assert loss(LOGITS, FIRST, torch.tensor([2])).item() == pytest.approx(0.461394, abs=1e-6)
    assert loss.targets.tolist() == pytest.approx([1, 1, 0.973106], abs=1e-6)
    loss(LOGITS.clone().requires_grad_(), FIRST, torch.tensor([2]))
    assert loss.targets[2].item() == pytest.approx(0.9 * 0.973106 + 0.1 * 0.731059, abs=1e-6)
    assert not loss.targets.requires_grad


def test_confidnet_and_entropy():
    assert confidnet_loss(LOGITS, torch.tensor([[0.5]]), FIRST).item() == pytest.approx(0.165241**2, abs=1e-6)
    assert mean_entropy(LOGITS).item() == pytest.approx(0.832396, abs=1e-6)


def test_confidnet_leaves_the_classifier_unchanged():
    classifier, x, labels = Network(mlp()[:3], 8, 3, dropout=0.5), torch.randn(30, 5), torch.arange(30) % 3
    before = infer(classifier, [x])
    network = ConfidNet(classifier, layers=(16,)).train()
    untrained = infer(network, [x]).scores["confidnet"]
    optimiser = torch.optim.AdamW(network.parameters(), 0.01)
    confidnet_loss(*network.training_outputs(x), labels).backward()
    optimiser.step()
    after = infer(network, [x])
    assert (after.logits == before.logits).all()
    assert (after.scores["confidnet"] != untrained).all()


def test_an_abstaining_network_predicts_among_the_classes_and_scores_by_its_last_output():
    network = AbstainingNetwork(nn.Identity(), 3, 2)
    network.head.load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})
    data = infer(network, [torch.tensor([[2.0, 1.0, 0.0], [0.0, 1.0, 9.0], [200.0, 0.0, 0.0]])])
    assert data.predicted.tolist() == [0, 1, 0]
    assert data.scores["abstention"][[0, 2]] == pytest.approx([0.090031, math.exp(-200)], rel=1e-5, abs=0)
