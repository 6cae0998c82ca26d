"""Scores: one number a row, higher = more likely wrong. One file a method, all in one registry."""

from abstain.scores.api import score
from abstain.scores.base import Need, Score
from abstain.scores.registry import create, register, registered

__all__ = ["Need", "Score", "create", "register", "registered", "score"]
