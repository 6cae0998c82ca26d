"""What needs the network itself: inference on any PyTorch model, and training. Needs the `torch` extra."""

from typing import TYPE_CHECKING

from abstain.errors import require_extra
from abstain.lazy import on_first_use
from abstain.nn.presets import preset
from abstain.nn.settings import Data, Method, Recipe, Run

if TYPE_CHECKING:
    from abstain.nn.data import load_data
    from abstain.nn.inference import infer
    from abstain.nn.loading import load
    from abstain.nn.losses import SelfAdaptiveLoss, confidnet_loss, gamblers_loss, selectivenet_loss
    from abstain.nn.model import Model
    from abstain.nn.networks import AbstainingNetwork, ConfidNet, Network, SelectiveNet
    from abstain.nn.perturbation import Perturbation
    from abstain.nn.selective import SelectiveModel
    from abstain.nn.stage import Diverged
    from abstain.nn.training import train
    from abstain.nn.tuning import tune_perturbation

__all__ = [
    "AbstainingNetwork",
    "ConfidNet",
    "Data",
    "Diverged",
    "Method",
    "Model",
    "Network",
    "Perturbation",
    "Recipe",
    "Run",
    "SelectiveModel",
    "SelectiveNet",
    "SelfAdaptiveLoss",
    "confidnet_loss",
    "gamblers_loss",
    "infer",
    "load",
    "load_data",
    "preset",
    "selectivenet_loss",
    "train",
    "tune_perturbation",
]

# Loaded on first use: settings can be read and checked without PyTorch.
_HOMES = {
    "AbstainingNetwork": "networks",
    "ConfidNet": "networks",
    "Diverged": "stage",
    "Model": "model",
    "Network": "networks",
    "Perturbation": "perturbation",
    "SelectiveModel": "selective",
    "SelectiveNet": "networks",
    "SelfAdaptiveLoss": "losses",
    "confidnet_loss": "losses",
    "gamblers_loss": "losses",
    "infer": "inference",
    "load": "loading",
    "load_data": "data",
    "selectivenet_loss": "losses",
    "train": "training",
    "tune_perturbation": "tuning",
}
__getattr__, __dir__ = on_first_use(
    __name__, _HOMES, lambda name: require_extra("torch", "torch", purpose=f"abstain.nn.{name}")
)
