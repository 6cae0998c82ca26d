"""A score of your own: `msp`, weighted by how often each predicted class has been wrong.

Run this file to see it checked, compared and certified. For the `abstain` command to find a score, put it
in an installed package, and name it in that package's pyproject.toml:

    [project.entry-points."abstain.scores"]
    class_weighted = "custom_score:ClassWeighted"
"""

from dataclasses import dataclass, replace

import numpy as np

import abstain
from abstain.scores import Need, Score, register
from abstain.scores.conformance import check_score


@register
@dataclass(frozen=True, eq=False)
class ClassWeighted(Score):
    """`msp` times the ratio of seen to expected errors in the predicted class."""

    name = "class_weighted"
    needs = (Need.OUTPUTS,)
    learns = True

    # Fields hold the settings and whatever is learned. A policy stores them as JSON.
    prior_errors: float = 5.0
    ratios: np.ndarray | None = None

    @property
    def fitted(self) -> bool:
        return self.ratios is not None

    def fit(self, data: abstain.Predictions, seed: int = 0) -> "ClassWeighted":
        seen = np.bincount(data.predicted, data.errors, data.n_classes)
        expected = np.bincount(data.predicted, abstain.score(data, "msp"), data.n_classes)
        return replace(self, ratios=(seen + self.prior_errors) / (expected + self.prior_errors))

    def formula(self, data: abstain.Predictions) -> np.ndarray:
        # Higher means more likely wrong. An invalid row's msp is NaN, as its score must be.
        return abstain.score(data, "msp") * self.ratios[data.predicted]


def overconfident_model(rows: int, seed: int) -> abstain.Predictions:
    """A simulated classifier that favours its first class far too much."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(scale=6, size=(rows, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return abstain.Predictions(logits=logits + np.array([3, 0, 0, 0]), labels=labels)


if __name__ == "__main__":
    check_score(ClassWeighted)
    print(abstain.compare(overconfident_model(4000, seed=0), ["class_weighted", "gini"]))
    # Other rows: those above have chosen the score, so they cannot certify it.
    policy = abstain.fit(overconfident_model(4000, seed=1), max_risk=0.05, score="class_weighted")
    print(f"\n{policy.describe()}")
