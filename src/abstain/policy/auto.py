"""How many rows `auto` spends on choosing a score."""

from abstain.goals import Goal
from abstain.goals.certificate import By
from abstain.policy.splitting import Deck
from abstain.scores import Score, create


def choose_score(
    deck: Deck, goal: Goal, by: By | None, seed: int, *, spare: bool = False
) -> tuple[Score, str]:
    """A fitted score, and a sentence on why it was chosen.

    Args:
        spare: The deck holds rows for tuning only, so using all of them costs nothing.
    """
    return create("msp"), "MSP is the default."
