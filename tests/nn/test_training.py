import numpy as np
import pytest
import safetensors.torch
import torch

import abstain
from abstain import InputError, metrics
from abstain.nn import Data, Diverged, Method, Recipe, Run, load, load_data, stage, train
from abstain.nn.data.augmentation import augment
from abstain.nn.dynamics import Dynamics
from abstain.nn.settings import METHODS
from tests.nn.support import ACCELERATORS, stripes, stripes_npz
from tests.support import real_file


@pytest.fixture
def run(tmp_path):
    return Run(Data(stripes_npz(tmp_path / "stripes.npz"), tune=0.1), recipe=Recipe(epochs=2, batch_size=32))


@pytest.fixture(scope="module")
def real_run():
    data = Data(real_file("images/pneumoniamnist.npz"), resplit=True, tune=0.2, validation=0, test=0.35)
    return Run(data, recipe=Recipe(epochs=3, batch_size=64))


@pytest.mark.parametrize("name", METHODS)
def test_each_method_ranks_its_errors_on_real_images(name, real_run):
    run = real_run.replace(
        method=Method(name, confidence_layers=(128, 128)),
        dynamics=name == "cross_entropy",
    )
    rows = load_data(run.data)
    data = train(run, data=rows, device="cpu").infer(rows["test"])
    assert 60 < data.errors.sum() < 0.1 * len(data)
    for score in ("msp", "dynamics" if run.dynamics else name):
        # With 60 errors, 0.65 is four standard deviations above chance.
        assert metrics.auroc(abstain.score(data, score), data.errors) > 0.65


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "changes",
    [
        {
            "members": 2,
            "dynamics": True,
            "recipe": {"shift": 1, "mirror": True, "rotation": 5, "jitter": 0.1},
        },
        {"method": {"name": "sat", "warm_up": 0}, "recipe": {"optimiser": "sgd", "epochs": 3}},
        {"method": {"name": "selectivenet"}, "recipe": {"optimiser": "adamw", "keep": "best", "epochs": 3}},
        {"method": {"name": "confidnet", "confidence_layers": [8], "confidence_epochs": 2}},
    ],
)
def test_a_run_killed_in_every_epoch_ends_with_the_same_file(changes, run, tmp_path, monkeypatch):
    run = run.replace(**changes)
    epochs = len(train(run, tmp_path / "whole.safetensors", device="cpu").history)
    one_epoch, begun = stage.Stage._epoch, []

    def dying(self, *arguments):
        result = one_epoch(self, *arguments)
        begun.append(1)
        if len(begun) % 2 == 0:
            raise Killed
        return result

    monkeypatch.setattr(stage.Stage, "_epoch", dying)
    output = tmp_path / "resumed.safetensors"
    for _ in range(epochs - 1):
        with pytest.raises(Killed):
            train(run, output, device="cpu")
        assert not output.exists()
    with pytest.raises(InputError, match="unfinished run with other settings"):
        train(run.replace(seed=1), output, device="cpu")
    train(run, output, device="cpu")
    assert output.read_bytes() == (tmp_path / "whole.safetensors").read_bytes()
    assert not (tmp_path / "resumed.safetensors.resume").exists()


def test_a_finished_run_is_reused_and_never_replaced_unasked(run, tmp_path, monkeypatch):
    output = tmp_path / "model.safetensors"
    first, random_state = train(run, output, device="cpu"), torch.get_rng_state()
    with monkeypatch.context() as patch:
        patch.delattr(stage.Stage, "_epoch")
        assert train(run, output).model_id == first.model_id
    with pytest.raises(InputError, match="other settings"):
        train(run.replace(seed=1), output)
    assert train(run.replace(seed=1), output, overwrite=True).model_id != first.model_id
    assert torch.equal(torch.get_rng_state(), random_state)
    images, labels = stripes(240, seed=5)
    np.savez(run.data.source, **{**np.load(run.data.source), "train_images": images, "train_labels": labels})
    with pytest.raises(InputError, match="other data"):
        train(run.replace(seed=1), output)


def test_validation_and_test_rows_shape_nothing(run):
    run = run.replace(recipe={"keep": "best"}, dynamics=True)
    rows = load_data(run.data)
    seen = rows[np.isin(rows.splits, ["train", "tune"])]
    assert train(run, data=rows, device="cpu").model_id == train(run, data=seen, device="cpu").model_id


def test_the_best_epoch_is_that_of_the_lowest_tune_loss(run):
    run = run.replace(recipe={"keep": "best", "epochs": 6, "schedule": "constant", "learning_rate": 0.1})
    rows = load_data(run.data)
    rows.labels[rows.splits == "train"] = np.random.default_rng(0).integers(3, size=rows.sizes["train"])
    model = train(run, data=rows, device="cpu")
    losses, tune = [epoch.tune_loss for epoch in model.history], model.infer(rows["tune"])
    assert min(losses) < losses[-1]
    assert -np.log(tune.probabilities[np.arange(len(tune)), tune.labels]).mean() == pytest.approx(
        min(losses), rel=1e-4
    )


def test_first_members_and_a_given_classifier_equal_their_own_runs(run):
    run, rows = run.replace(dynamics=True), load_data(run.data)
    alone, first = train(run, device="cpu"), train(run.replace(members=2), device="cpu").first(1)
    assert (first.model_id, first.run) == (alone.model_id, run)
    assert np.array_equal(first.infer(rows).scores["dynamics"], alone.infer(rows).scores["dynamics"])
    confidnet = run.replace(
        method={
            "name": "confidnet",
            "confidence_layers": [8],
            "confidence_epochs": 2,
            "confidence_rows": "tune",
        }
    )
    built_on = train(confidnet, classifier=alone, device="cpu")
    assert built_on.model_id == train(confidnet, device="cpu").model_id
    assert np.array_equal(built_on.infer(rows).logits, alone.infer(rows).logits)
    with pytest.raises(InputError, match="same run"):
        train(confidnet.replace(seed=1), classifier=alone)


def test_dynamics_by_hand():
    epochs = torch.tensor([[1, 0, 1, 0], [1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0]], dtype=torch.bool)
    dynamics = Dynamics.of(
        torch.stack([epochs, torch.ones_like(epochs)]), torch.diag(torch.tensor([9.0, 1, 1, 1]))
    )
    assert dynamics.difficulty[0].tolist() == [0, 0.75, 1, 1]
    assert dynamics.consistency[0].tolist() == [1, 0.5, 0.75, 0]
    scores = dynamics.added_to(
        abstain.Predictions(probabilities=[[0.8, 0.2]], features=[[1.0, 2, 0, 0]])
    ).scores
    assert scores["dynamics"] == pytest.approx(1 - 0.8 * (1 - 0.1 * 0.375))
    assert scores["inconsistency"] == pytest.approx(0.25)


def test_augmentation_moves_each_image_its_own_way():
    dot = torch.zeros(400, 1, 21, 31)
    dot[:, :, 10, 23] = 1

    def places(**recipe):
        flat = augment(dot, Recipe(**recipe)).flatten(1).argmax(1)
        return set(zip((flat // 31 - 10).tolist(), (flat % 31 - 15).tolist(), strict=True))

    assert places(shift=1) == {(row, column) for row in (-1, 0, 1) for column in (7, 8, 9)}
    assert places(mirror=True) == {(0, 8), (0, -8)}
    turned = np.array(list(places(rotation=90)))
    assert abs(np.hypot(*turned.T) - 8).max() < 0.75
    assert (turned[:, 0].min(), turned[:, 0].max(), turned[:, 1].min()) == (-8, 8, 0)
    grey = augment(torch.full((400, 1, 2, 2), 0.5), Recipe(jitter=0.2))
    assert (grey.min().item(), grey.max().item()) == pytest.approx((0.4, 0.6), abs=0.005)


def test_runs_that_cannot_work_say_why(run, tmp_path):
    with pytest.raises(Diverged, match="Lower the learning rate"):
        train(run.replace(recipe={"optimiser": "sgd", "learning_rate": 1e20}), tmp_path / "model.safetensors")
    assert not (tmp_path / "model.safetensors").exists()
    for changes, message in [
        ({"method": {"name": "deep_gamblers", "payoff": 4}}, "at most the number of classes"),
        ({"recipe": {"keep": "best"}, "data": {"tune": 0}}, "tune rows"),
        ({"backbone": "timm:resnet-18"}, "Did you mean 'resnet18'"),
        ({"backbone": "hf:any"}, "takes text"),
    ]:
        with pytest.raises(InputError, match=message):
            train(run.replace(**changes))


@pytest.mark.parametrize("device", ACCELERATORS)
@pytest.mark.parametrize("method", METHODS)
def test_training_on_an_accelerator_gives_a_checkpoint_for_the_cpu(method, device, run, tmp_path):
    run = run.replace(
        method={"name": method, "confidence_epochs": 2},
        dynamics=True,
        recipe={"epochs": 8, "shift": 1, "rotation": 5},
    )
    model, rows = train(run, tmp_path / "model.safetensors", device=device), load_data(run.data)["test"]
    data = load(tmp_path / "model.safetensors", device="cpu").infer(rows)
    np.testing.assert_allclose(data.logits, model.infer(rows).logits, atol=0.05)
    assert data.errors.mean() < 0.4
    assert all(
        v.dtype != torch.bfloat16
        for v in safetensors.torch.load_file(tmp_path / "model.safetensors").values()
    )


def test_a_killed_run_that_was_replacing_another_resumes(run, tmp_path):
    def kill(epoch):
        raise Killed

    output, epochs = tmp_path / "model.safetensors", []
    old = train(run.replace(seed=1), output, device="cpu")
    with pytest.raises(Killed):
        train(run, output, device="cpu", overwrite=True, on_epoch=kill)
    assert load(output).model_id == old.model_id
    with pytest.raises(InputError, match="other settings"):
        train(run.replace(seed=2), output, device="cpu")
    train(run, output, device="cpu", on_epoch=epochs.append)
    assert [epoch.epoch for epoch in epochs] == [2]
    assert load(output).model_id == train(run, device="cpu").model_id
    assert not (tmp_path / "model.safetensors.resume").exists()


def test_rows_without_a_label_have_none_even_if_a_class_is_called_minus_one(run, tmp_path):
    images, labels = stripes(60)
    np.savez(tmp_path / "signs.npz", images=images, labels=np.where(labels, 1, -1))
    model = train(run.replace(data=Data(tmp_path / "signs.npz")), device="cpu")
    np.savez(tmp_path / "new.npz", images=images[:3], labels=["1", "", "1"])
    assert model.infer(load_data(tmp_path / "new.npz")).labels.tolist() == [1, -1, 1]
