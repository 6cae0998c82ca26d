"""Small studies on made-up images."""

import json

import numpy as np

from tests.support import simulated_arrays


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {toml(each)}" for name, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def write_study(folder, **settings):
    path = folder / "study.toml"
    path.write_text(
        "".join(f"{name} = {toml(value)}\n" for name, value in settings.items() if value is not None)
    )
    return path


def write_images(path, train=192, test=200, side=12, seed=0):
    """Three classes, each a little brighter in one colour, so that some rows stay hard."""
    rng, arrays = np.random.default_rng(seed), {}
    for split, rows in (("train", train), ("test", test)):
        labels = rng.permutation(rows) % 3
        tint = 25 * np.eye(3)[labels] + rng.normal(0, 12, (rows, 3))
        images = rng.normal(110, 20, (rows, side, side, 3)) + tint[:, None, None]
        arrays |= {f"{split}_images": images.clip(0, 255).astype(np.uint8), f"{split}_labels": labels}
    np.savez(path, **arrays)


def tiny_entry(name="Tints", **recipe):
    return {
        "name": name,
        "backbones": ["small"],
        "rows": {"source": "tints.npz", "tune": 0.25, "validation": 0.0},
        "training": {
            "recipe": {"epochs": 2, "batch_size": 32, **recipe},
            "method": {"confidence_layers": [8]},
        },
    }


def tiny_study(folder, **changes):
    """Two seeds of a plain, a two-stage and a separately trained network."""
    write_images(folder / "tints.npz")
    settings = {
        "protocol": "gini",
        "seeds": [0, 1],
        "methods": ["gini", "odin", "confidnet", "sat"],
        "gini": {"coverages": [0.6, 0.9], "temperatures": [1.0, 2.0], "epsilons": [0.0, 0.01]},
        "data": [tiny_entry()],
    }
    return write_study(folder, **settings | changes)


def saved_study(folder, protocol, methods, *, seeds=(0,), options=None, name="Made up", **simulation):
    """A study of one file of outputs, and that file's logits and labels."""
    logits, labels = simulated_arrays(**simulation)
    np.savez(folder / "outputs.npz", logits=logits, labels=labels)
    data = [{"name": name, "outputs": ["outputs.npz"]}]
    settings = {"protocol": protocol, "methods": methods, "seeds": list(seeds), protocol: options or {}}
    return write_study(folder, **settings, data=data), logits, labels
