"""Grids of training runs and their tables: the three papers' experiments, from one TOML file."""

from abstain.study.on_ray import Cluster
from abstain.study.results import Results
from abstain.study.running import run_study

__all__ = ["Cluster", "Results", "run_study"]
