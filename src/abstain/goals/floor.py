"""A certified overall risk while every predicted class keeps a minimum coverage."""

import bisect
import dataclasses
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from abstain import wording
from abstain.errors import NotCertifiable, listing
from abstain.goals.base import MIN_CELL_ROWS, Goal, Rows, Selection
from abstain.goals.ranking import Ranking
from abstain.goals.risk import RiskGoal
from abstain.metrics import binomial

# A floor is set high enough to be met on new rows with this chance, class by class.
_ASSURANCE = 0.9


def floor_thresholds(tuning: Rows, floor: float) -> dict[str, float]:
    """For each predicted class with enough tuning rows, the score up to which it is always accepted."""
    thresholds = {}
    for name, cell in tuning.by_cell():
        if name is not None and (size := len(cell)) >= MIN_CELL_ROWS:
            below = bisect.bisect(
                range(size), False, key=lambda j: bool(binomial.cdf(j, size, floor) >= _ASSURANCE)
            )
            ranking = Ranking(cell.scores)
            thresholds[name] = ranking.just_after(int(ranking.cut_through(min(below + 1, size))))
    return thresholds


@dataclass(frozen=True)
class FloorGoal(Goal):
    """Scores under their class's floor become one lowest score, and that new score is walked.

    The floors come from tuning rows, so the risk is certified with them in place. The floor is an estimate.
    """

    risk: RiskGoal
    floor: float
    thresholds: dict[str, float]

    @property
    def certifies(self) -> bool:
        return self.risk.certifies

    def choose(self, rows: Rows, rng: np.random.Generator) -> Selection:
        pooled = dataclasses.replace(rows, by=None, cells=None)
        floors = np.array([self.thresholds.get(name, -np.inf) for name in rows.classes])[rows.predicted]
        lowered = dataclasses.replace(pooled, scores=np.where(rows.scores <= floors, -np.inf, rows.scores))
        tied = self.floor * len(self.thresholds) / len(rows.classes)
        try:
            chosen = dataclasses.replace(self.risk, tied=tied).choose(lowered, rng)
        except NotCertifiable as refusal:
            raise NotCertifiable(
                f"{refusal}\nThis is with every class held at {wording.target(self.floor)} coverage. "
                f"{self._without_floor(pooled, rng)}",
                refusal.lowest_risk,
                refusal.more_labels,
                refusal.details,
            ) from None
        assert chosen.threshold is not None
        coverage = float(np.mean(lowered.scores <= chosen.threshold))
        notes = [
            f"The floor of {wording.target(self.floor)} coverage in each predicted class is estimated, not "
            f"certified. With it the rule accepts {wording.percent(coverage)}"
            f" of the rows. {self._without_floor(pooled, rng)}"
        ]
        if lacking := [name for name in rows.classes if name not in self.thresholds]:
            notes.append(
                f"No floor is set for {listing(lacking)}: each has under {MIN_CELL_ROWS} tuning rows."
            )
        certificate = structs.replace(chosen.certificate, notes=(*chosen.certificate.notes, *notes))
        thresholds: dict[str, float | None] = {
            name: max(floor, chosen.threshold) for name, floor in self.thresholds.items()
        }
        return Selection(certificate, chosen.threshold, thresholds)

    def _without_floor(self, rows: Rows, rng: np.random.Generator) -> str:
        try:
            threshold = self.risk.choose(rows, rng).threshold
        except NotCertifiable:
            return "Without the floor the target would not be met."
        coverage = float(np.mean(rows.scores <= threshold))
        return f"Without the floor it would accept {wording.percent(coverage)}."
