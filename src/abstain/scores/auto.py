"""The default score: the gate where the tuning rows speak for it, else the model's own ranking."""

from dataclasses import dataclass

import numpy as np

from abstain import wording
from abstain.predictions import Predictions
from abstain.scores.base import Score
from abstain.scores.column import Column
from abstain.scores.gate import Gate
from abstain.scores.gate_training import Training
from abstain.scores.msp import MSP
from abstain.scores.registry import register
from abstain.scores.rowwise import learned

LEAST_ERRORS = 20
"""With fewer wrong (or right) rows to learn from, the gate is not tried."""
LEAST_EVIDENCE = 0.0
CLEAR_EVIDENCE = 5.0
"""The log Bayes factor from which score columns or features are worth needing for every later row."""


@dataclass(frozen=True)
class Choice:
    """A fitted score.

    Attributes:
        reason: Why it was chosen, to follow "because".
        evidence: The log Bayes factor of the gate over the plain score; 0 if no gate was tried.
    """

    score: Score
    reason: str
    evidence: float = 0.0


def plain_score(data: Predictions) -> Score:
    """The model's own ranking: MSP, or the first score column of rows that have nothing else."""
    return Column(next(iter(data.scores))) if data.kind == "predicted" else MSP()


def choose(tuning: Predictions, seed: int = 0) -> Choice:
    """The score that these valid, labelled rows speak for."""
    plain, wrong = plain_score(tuning), int(tuning.errors.sum())
    rows = wording.count(len(tuning), "tuning row")
    if min(wrong, len(tuning) - wrong) < LEAST_ERRORS:
        return Choice(plain, f"{rows} with {wording.count(wrong, 'error')} are too little to learn from")
    training = Training(tuning, seed)
    fields, evidence = training.fit((), False)
    gate = Gate(**fields)
    if evidence <= LEAST_EVIDENCE:
        return Choice(plain, f"the gate did no better on {rows}", evidence)
    return Choice(gate, f"it told errors apart better than {plain.label} on {rows}", evidence)


@register
@dataclass(frozen=True, eq=False)
class Auto(Score):
    """Stands for the score that its `fit` returns: `gate`, or `msp` when there is too little to learn."""

    name = "auto"
    needs = ()
    learns = True

    def fit(self, data: Predictions, seed: int = 0) -> Score:
        return choose(data, seed).score

    def formula(self, data: Predictions) -> np.ndarray:
        return learned(self, None)
