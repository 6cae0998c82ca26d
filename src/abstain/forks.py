"""Polars' threads do not survive a fork, and a child that calls on them waits for ever."""

import os

from abstain.errors import InputError

_polars_process: int | None = None


def claim_polars() -> None:
    """Call before using Polars. Raises, where a parent has used it, instead of hanging."""
    global _polars_process
    if _polars_process not in (None, os.getpid()):
        raise InputError(
            "This process was forked after its parent had used Polars, which cannot then read or write "
            'tables here. Start workers with multiprocessing.get_context("spawn"), or use threads. Scoring '
            "and policy.apply do work after a fork."
        )
    _polars_process = os.getpid()
