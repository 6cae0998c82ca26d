"""Named recipes: the papers' own, and ours for a CPU."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from abstain.errors import unknown_name
from abstain.nn.settings import Data, Method, Run

Changes = dict[str, Any]

_TRAINED_SELECTORS = ("selectivenet", "deep_gamblers", "sat")
_SGD = {"optimiser": "sgd", "epochs": 300, "learning_rate": 0.1, "nesterov": False}


def _gini(method: str, plain: Changes, augmentation: Changes, **own: Any) -> Changes:
    selector = {"schedule": "steps", "period": 25, "decay": 0.5}
    return {
        "data": {"tune": 0.0, "validation": 0.0},
        "backbone": "vgg16-32px",
        "dropout": 0.0,
        "method": {
            "confidence_epochs": 300,
            "confidence_layers": (512, *[400] * 4),
            "confidence_augment": True,
            **own,
        },
        "recipe": _SGD | augmentation | (selector if method in _TRAINED_SELECTORS else plain),
    }


def _gini_cifar(method: str, payoff: float) -> Changes:
    plain = {"batch_size": 64, "nesterov": True, "schedule": "cosine", "period": 280}
    return _gini(method, plain, {"shift": 4, "mirror": True}, payoff=payoff)


def _gini_svhn(method: str) -> Changes:
    plain = {
        "learning_rate": 0.01,
        "weight_decay": 0.0,
        "schedule": "steps",
        "milestones": (50, 100, 150, 225),
    }
    return _gini(method, plain, {"shift": 4}, payoff=2.6)


def _degre(method: str) -> Changes:
    return {
        "data": {"tune": 0.0, "validation": 0.15, "test": 0.15},
        "backbone": "timm:resnet18.a1_in1k",
        "pretrained": True,
        "image_size": 224,
        "dropout": 0.5,
        "members": 5,
        "dynamics": True,
        "seed": 42,
        "recipe": {
            "epochs": 10,
            "batch_size": 32,
            "optimiser": "adam",
            "learning_rate": 1e-4,
            "weight_decay": 0.0,
            "schedule": "steps",
            "period": 2,
            "decay": 0.5,
            "label_smoothing": 0.1,
            "mirror": True,
            "rotation": 10.0,
            "jitter": 0.2,
        },
    }


def _fine_tune(method: str) -> Changes:
    recipe = {"batch_size": 32, "optimiser": "adamw", "learning_rate": 1e-3, "weight_decay": 0.01}
    return {"backbone": "timm:resnet18.a1_in1k", "pretrained": True, "recipe": recipe}


def _text(method: str) -> Changes:
    recipe = _fine_tune(method)["recipe"] | {"epochs": 2, "learning_rate": 5e-5}
    return {"backbone": "hf:distilbert/distilbert-base-uncased", "pretrained": True, "recipe": recipe}


_PRESETS: dict[str, Callable[[str], Changes]] = {
    "cpu": lambda method: {},
    "cpu-cifar": lambda method: {"backbone": "small-wide", "recipe": {"epochs": 3, "mirror": True}},
    "fine-tune": _fine_tune,
    "text": _text,
    "gini-cifar10": lambda method: _gini_cifar(method, payoff=2.2),
    "gini-cifar100": lambda method: _gini_cifar(method, payoff=2.0),
    "gini-svhn": _gini_svhn,
    "degre": _degre,
}
PRESETS = tuple(_PRESETS)


def preset(
    name: str,
    data: Data | Mapping[str, Any] | str | os.PathLike[str],
    method: Method | Mapping[str, Any] | str = "cross_entropy",
    **changes: Any,
) -> Run:
    """The Run of a named recipe. Dicts change single fields; a Data, Method or Recipe is taken whole.

    Example:
        >>> preset("gini-cifar10", "cifar10", "sat", recipe={"epochs": 30}).recipe.period
        25
    """
    if name not in _PRESETS:
        raise unknown_name("preset", name, PRESETS)
    data = {"source": data} if isinstance(data, str | os.PathLike) else data
    method = {"name": method} if isinstance(method, str) else method
    chosen = Run.from_dict({"data": data, "method": method})
    return chosen.replace(**_PRESETS[name](chosen.method.name)).replace(data=data, method=method, **changes)
