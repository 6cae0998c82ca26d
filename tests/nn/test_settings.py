import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from abstain import InputError
from abstain.nn import Data, Method, Recipe, Run, preset
from abstain.nn.backbones import create_backbone
from abstain.nn.optimisers import learning_rate
from abstain.nn.presets import PRESETS
from abstain.nn.settings import METHODS


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_survives_json(name):
    runs = [preset(name, Path("images"), method) for method in METHODS]
    assert [Run.from_dict(json.loads(json.dumps(run.to_dict()))) for run in runs] == runs
    assert len({run.key for run in runs}) == len(runs)


def test_changes_touch_only_what_they_name():
    run = preset("gini-cifar10", {"source": "cifar10", "limit": 5}, {"name": "sat"}, recipe={"epochs": 30})
    assert (run.recipe.epochs, run.recipe.period, run.data.validation, run.data.limit) == (30, 25, 0, 5)
    assert Run("x", dropout=0).key == Run(Data("x"), method="cross_entropy", dropout=0.0).key


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: preset("cpu", "x", recipe={"epoch": 3}), "Did you mean 'epochs'"),
        (lambda: preset("cpu", "x", recipe={"epochs": "many"}), "recipe.epochs"),
        (lambda: preset("gini", "x"), "no preset"),
        (lambda: preset("cpu", "x", "gamblers"), "Did you mean 'deep_gamblers'"),
        (lambda: Run("x", backbone="vgg16"), "vgg16-32px"),
        (lambda: Run("x", pretrained=True), "no pretrained weights"),
        (lambda: Recipe(learning_rate=float("nan")), "learning_rate"),
        (lambda: Recipe(schedule="steps"), "period or milestones"),
        (lambda: Method(payoff=1), "over 1"),
        (lambda: Data("x", test=1), "under 1"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize(
    ("name", "method", "schedule"),
    [
        ("gini-cifar10", "cross_entropy", lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 280)),
        ("gini-cifar100", "sat", lambda o: torch.optim.lr_scheduler.StepLR(o, 25, 0.5)),
        (
            "gini-svhn",
            "cross_entropy",
            lambda o: torch.optim.lr_scheduler.MultiStepLR(o, [50, 100, 150, 225]),
        ),
        ("degre", "cross_entropy", lambda o: torch.optim.lr_scheduler.StepLR(o, 2, 0.5)),
    ],
)
def test_the_papers_schedules_are_pytorchs(name, method, schedule):
    recipe = preset(name, "x", method).recipe
    optimiser = torch.optim.SGD([torch.zeros(1)], recipe.learning_rate)
    scheduler = schedule(optimiser)
    for epoch in range(recipe.epochs):
        assert learning_rate(recipe, epoch, 3, 10) == pytest.approx(scheduler.get_last_lr()[0], abs=1e-9)
        optimiser.step()
        scheduler.step()


@pytest.mark.parametrize(
    ("name", "width", "convolutions", "last_side", "millions"),
    [
        ("vgg16-32px", 512, 13, 2, 14.72),
        ("resnet34-32px", 512, 36, 4, 21.28),
        ("densenet121-32px", 384, 120, 4, 1.0),
    ],
)
def test_the_gini_papers_backbones(name, width, convolutions, last_side, millions):
    body, stated = create_backbone(name)
    sides = []
    for layer in body.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda _, __, maps: sides.append(maps.shape[-1]))
    assert body(torch.randn(2, 3, 32, 32)).shape == (2, width) == (2, stated)
    assert (len(sides), sides[0], sides[-1]) == (convolutions, 32, last_side)
    assert sum(weights.numel() for weights in body.parameters()) / 1e6 == pytest.approx(millions, abs=0.01)


@pytest.mark.parametrize("name", ["small", "timm:test_vit", "timm:mobilenetv3_small_050"])
@pytest.mark.parametrize("size", [(16, 16), (48, 80)])
def test_other_backbones_state_their_width_at_any_size(name, size):
    body, width = create_backbone(name, channels=1, size=size)
    assert body.eval()(torch.randn(2, 1, *size)).shape == (2, width)


def test_the_small_backbone_takes_the_smallest_images():
    body, width = create_backbone("small")
    assert body(torch.randn(2, 3, 8, 8)).shape == (2, width)


def test_without_the_extra_the_commands_say_how_to_install_it():
    script = """
import sys
import abstain
from abstain.cli.app import run

assert run(["infer", "--help"]) == run(["train", "--help"]) == 0
abstain.fit(abstain.Predictions(logits=[[i, 0] for i in range(9)]), coverage=0.5, score="msp")
abstain.nn.preset("degre", "images").key
assert "torch" not in sys.modules
sys.modules["torch"] = None
assert run(["train", "x", "-o", "x.safetensors"]) == run(["infer", "x", "-o", "x.npz"]) == 2
try:
    abstain.nn.infer
except ImportError as error:
    print(error, file=sys.stderr)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count('pip install ".[torch]"') == 3
