"""A reject option for any classifier, with a certified error rate."""

from typing import TYPE_CHECKING

from abstain.errors import AbstainWarning, InputError, NotCertifiable
from abstain.lazy import on_first_use
from abstain.version import __version__

if TYPE_CHECKING:
    from abstain.decisions import Decisions
    from abstain.io import read
    from abstain.monitor import Monitor
    from abstain.policy.audit import Audit, audit
    from abstain.policy.comparison import Comparison, compare
    from abstain.policy.fitting import fit
    from abstain.policy.planning import Plan, plan
    from abstain.policy.policy import Policy
    from abstain.predictions import Predictions
    from abstain.scores import score

__all__ = [
    "AbstainWarning",
    "Audit",
    "Comparison",
    "Decisions",
    "InputError",
    "Monitor",
    "NotCertifiable",
    "Plan",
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

_HOMES = {
    "Audit": "policy.audit",
    "Comparison": "policy.comparison",
    "Decisions": "decisions",
    "Monitor": "monitor",
    "Plan": "policy.planning",
    "Policy": "policy.policy",
    "Predictions": "predictions",
    "audit": "policy.audit",
    "compare": "policy.comparison",
    "fit": "policy.fitting",
    "plan": "policy.planning",
    "read": "io",
    "score": "scores",
}
_PACKAGES = (
    "calibration",
    "goals",
    "integrations",
    "io",
    "metrics",
    "monitor",
    "nn",
    "report",
    "scores",
    "study",
)
__getattr__, __dir__ = on_first_use(__name__, _HOMES | dict.fromkeys(_PACKAGES, ""))
