"""A reject option for any classifier, with a certified error rate."""

import importlib
from typing import TYPE_CHECKING, Any

from abstain.errors import AbstainWarning, InputError, NotCertifiable
from abstain.version import __version__

if TYPE_CHECKING:
    from abstain.decisions import Decisions
    from abstain.io import read
    from abstain.monitor import Monitor
    from abstain.policy.audit import audit
    from abstain.policy.comparison import compare
    from abstain.policy.fitting import fit
    from abstain.policy.planning import plan
    from abstain.policy.policy import Policy
    from abstain.predictions import Predictions
    from abstain.scores import score

__all__ = [
    "AbstainWarning",
    "Decisions",
    "InputError",
    "Monitor",
    "NotCertifiable",
    "Policy",
    "Predictions",
    "__version__",
    "audit",
    "compare",
    "fit",
    "plan",
    "read",
    "score",
]

# Loaded on first use, so that a command pays only for what it runs.
_HOMES = {
    "Decisions": "decisions",
    "Monitor": "monitor",
    "Policy": "policy.policy",
    "Predictions": "predictions",
    "audit": "policy.audit",
    "compare": "policy.comparison",
    "fit": "policy.fitting",
    "plan": "policy.planning",
    "read": "io",
    "score": "scores",
}
_PACKAGES = ("calibration", "goals", "integrations", "io", "metrics", "nn", "report", "scores", "study")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"abstain.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'abstain' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"abstain.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_PACKAGES})
