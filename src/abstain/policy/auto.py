"""How many rows `auto` spends on choosing a score."""

from abstain.goals import Goal
from abstain.goals.certificate import By
from abstain.policy.splitting import Deck
from abstain.scores import Score
from abstain.scores.auto import choose, plain_score


def choose_score(
    deck: Deck, goal: Goal, by: By | None, seed: int, *, spare: bool = False
) -> tuple[Score, str]:
    """A fitted score, and a sentence on why it was chosen.

    Args:
        spare: The deck holds rows for tuning only, so using all of them costs nothing.
    """
    if not spare and (deck.size < 3000 or by):
        plain = plain_score(deck.top(0))
        return plain, f"auto kept {plain.label}, because there are too few rows to spare any for tuning."
    choice = choose(deck.top(deck.size if spare else deck.size // 5), seed)
    return choice.score, f"auto chose {choice.score.label}, because {choice.reason}."
