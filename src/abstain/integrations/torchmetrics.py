"""AURC and coverage at risk as torchmetrics, for training loops."""

from abc import abstractmethod
from typing import Any

import numpy as np

import abstain
from abstain import metrics
from abstain.errors import require_extra, unknown_name
from abstain.metrics.inputs import checked_share

require_extra("torch", "torch", "torchmetrics", purpose="abstain.integrations.torchmetrics")

import torch  # noqa: E402
from torchmetrics import Metric  # noqa: E402
from torchmetrics.utilities import dim_zero_cat  # noqa: E402

__all__ = ["AURC", "CoverageAtRisk"]

_KINDS = ("logits", "log_probabilities", "probabilities")


class _RankingMetric(Metric):
    """Keeps one score and one bool a row, and ranks them all in `compute`."""

    is_differentiable = False
    full_state_update = False
    score_bits: list[torch.Tensor]
    errors: list[torch.Tensor]

    def __init__(
        self, *, score: str = "msp", kind: str = "logits", ignore_index: int = -100, **options: Any
    ) -> None:
        super().__init__(**options)
        if kind not in _KINDS:
            raise unknown_name("kind", kind, _KINDS)
        self.score, self.kind, self.ignore_index = score, kind, ignore_index
        # Float64 scores as integers: some devices have no float64, and `half()` must not round them.
        self.add_state("score_bits", default=[], dist_reduce_fx="cat")
        self.add_state("errors", default=[], dist_reduce_fx="cat")

    def update(self, preds: torch.Tensor, target: torch.Tensor) -> None:
        """Add a batch: outputs of shape (n, C), (n,) or (members, n, C), and class indices."""
        outputs: dict[str, Any] = {self.kind: preds}
        data = abstain.Predictions(**outputs, labels=target, ignore=self.ignore_index)
        data = data[data.labelled]
        # A row with NaN, as from a step that overflowed, is wrong and ranks last.
        scores = np.where(data.invalid, np.inf, abstain.score(data, self.score))
        self.score_bits.append(torch.from_numpy(scores.view(np.int64)).to(self.device))
        self.errors.append(torch.from_numpy(data.errors.astype(np.uint8)).to(self.device))

    def compute(self) -> torch.Tensor:
        value = float("nan")
        if len(self.errors) and len(errors := dim_zero_cat(self.errors)):
            scores = dim_zero_cat(self.score_bits).cpu().numpy().view(np.float64)
            value = self._figure(scores, errors.cpu().numpy().astype(bool))
        return torch.tensor(value, device=self.device)

    @abstractmethod
    def _figure(self, scores: np.ndarray, errors: np.ndarray) -> float: ...


class AURC(_RankingMetric):
    """The area under the risk-coverage curve, as `abstain.metrics.aurc`.

    Args:
        score: The name of a score that needs no fitting.
        kind: What `preds` holds: "logits", "log_probabilities" or "probabilities". It is never guessed.
        ignore_index: Rows with this target are left out.
    """

    higher_is_better = False

    def _figure(self, scores: np.ndarray, errors: np.ndarray) -> float:
        return metrics.aurc(scores, errors)


class CoverageAtRisk(_RankingMetric):
    """The widest coverage at this risk on the rows seen; not a certificate. Options as for `AURC`."""

    higher_is_better = True

    def __init__(self, risk: float, **options: Any) -> None:
        super().__init__(**options)
        self.risk = checked_share(risk, "risk", may_be_zero=True, may_be_one=True)

    def _figure(self, scores: np.ndarray, errors: np.ndarray) -> float:
        return metrics.coverage_at_risk(scores, errors, self.risk)
