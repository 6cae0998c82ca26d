"""Accept a given share of the rows."""

from dataclasses import dataclass

from abstain import wording
from abstain.goals.base import EstimatedGoal, Rows
from abstain.goals.ranking import Ranking
from abstain.metrics.inputs import checked_share, rows_in_share


@dataclass(frozen=True)
class CoverageGoal(EstimatedGoal):
    """Algorithm 1 of "Trusting the Untrustworthy": the threshold is a quantile of the scores.

    Rows tied with it are accepted. It needs no labels and promises no error rate.
    """

    method = "coverage"
    needs_labels = False

    coverage: float

    def __post_init__(self) -> None:
        checked_share(self.coverage, "coverage", may_be_one=True)

    @property
    def aim(self) -> str:
        return f"accepting {wording.target(self.coverage)} of the rows"

    def threshold(self, rows: Rows) -> float:
        ranking = Ranking(rows.scores)
        rank = rows_in_share(float(self.coverage), len(rows))
        return ranking.just_after(int(ranking.cut_through(rank)))
