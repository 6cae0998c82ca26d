"""Goals: what the user wants of a threshold. `abstain.fit` builds the usual ones from its arguments."""

from abstain.goals.certificate import Certificate, Promise
from abstain.goals.degre import DegreGoal

__all__ = ["Certificate", "DegreGoal", "Promise"]
