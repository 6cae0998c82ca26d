"""Scores side by side. docs/compare.md has the method."""

from abstain.policy.comparison.comparing import compare
from abstain.policy.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
