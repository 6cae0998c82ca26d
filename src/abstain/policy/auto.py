"""How many rows `auto` spends on choosing a score.

That number may depend on the count of rows, the form of the input, the goal and the rows dealt so far: never
on what the other rows hold.
"""

from collections.abc import Mapping

from abstain import wording
from abstain.goals.base import Goal
from abstain.goals.certificate import By
from abstain.goals.risk import RiskGoal
from abstain.metrics import binomial
from abstain.policy.splitting import Deck
from abstain.predictions import Predictions
from abstain.scores import Score
from abstain.scores.auto import AMPLE_ERRORS, Choice, choose, plain_score
from abstain.scores.gate_terms import ODDS_TERMS, term_names

DEALS = (0.10, 0.16, 0.25)
"""The share of the rows that is spent after each deal."""
LEAST_TUNING_ROWS = 200

# Near the fewest rows that can certify a target, each row is dear. From this multiple on, a tenth is cheap.
_ROOM = 6
_ROWS_A_CELL = 200
# The deals are shares of at most so many rows, or so many a class: more would add time and no gain.
_PLENTY, _PLENTY_A_CLASS = 100_000, 500
# Groups, and a black box's undeclared classes, cannot be counted without looking at the rows.
_ASSUMED_CELLS = 10
# Evidence for the gate, for each error, from which more tuning rows gain more than they cost.
_STILL_LEARNING = 0.1


def choose_score(
    deck: Deck, goal: Goal, by: By | None, seed: int, *, spare: bool = False
) -> tuple[Score, str]:
    """A fitted score, and a sentence on why it was chosen.

    Args:
        spare: The deck holds rows for tuning only, so using all of them costs nothing.
    """
    choice = choose(deck.top(deck.size), seed) if spare else _deal(deck, goal, by, seed)
    return choice.score, f"auto chose {choice.score.label!r} because {choice.reason}."


def _deal(deck: Deck, goal: Goal, by: By | None, seed: int) -> Choice:
    layout = deck.top(0)
    if isinstance(goal, RiskGoal) and goal.max_missed is not None:
        return Choice(plain_score(layout), "a limit on missed cases needs every labelled case")
    if by == "class" and _only_classes_to_learn(layout):
        return Choice(plain_score(layout), "a threshold for each class already does all that the gate could")
    classes = _ASSUMED_CELLS if layout.open_classes else layout.n_classes
    cells = {None: 1, "class": classes, "group": _ASSUMED_CELLS}[by]
    affordable = deck.size - cells * _rows_to_keep(goal, cells)
    useful = min(deck.size, max(_PLENTY, _PLENTY_A_CLASS * classes))
    rows = wording.count(deck.size, "labelled row" if layout.units is None else "unit")
    choice = Choice(plain_score(layout), f"for this goal it cannot spare any of {rows} for tuning")
    for count in (int(share * useful) for share in DEALS):
        if not LEAST_TUNING_ROWS <= count <= affordable:
            break
        tuning = deck.top(count)
        choice, wrong = choose(tuning, seed), int(tuning.errors.sum())
        # Strong evidence is mostly for class offsets, which a threshold for each class makes idle.
        if wrong >= AMPLE_ERRORS and (by == "class" or choice.evidence < _STILL_LEARNING * wrong):
            break
    return choice


def _only_classes_to_learn(layout: Predictions) -> bool:
    columns = len(layout.scores) - (layout.kind == "predicted")
    return not (set(term_names(layout)) - set(ODDS_TERMS) or columns or layout.features is not None)


def _rows_to_keep(goal: Goal, cells: int) -> int:
    """How many rows each cell's threshold needs before any can be spared."""
    if not (isinstance(goal, RiskGoal) and goal.certifies and goal.max_risk is not None):
        return _ROWS_A_CELL
    risk = min(goal.max_risk.values()) if isinstance(goal.max_risk, Mapping) else goal.max_risk
    return max(_ROWS_A_CELL, _ROOM * binomial.fewest_trials(float(risk), goal.part_delta / cells))
