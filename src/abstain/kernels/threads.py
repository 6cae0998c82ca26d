"""Rows shared out among threads.

A pool lives for one call only. So users' threads share no state through it, and a fork inherits none.
"""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import TypeVar

from abstain.kernels.layout import LANES

T = TypeVar("T")

# Enough to outweigh starting a thread, and few enough that a temporary copy of them stays small.
_CHUNK_VALUES = 1 << 19
_MAX_THREADS = 16


def thread_count() -> int:
    """ABSTAIN_THREADS; else OMP_NUM_THREADS, which Ray and joblib set for their workers; else the cores."""
    for variable in ("ABSTAIN_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(variable, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_THREADS)


def map_rows(work: Callable[[int, int], T], rows: int, columns: int) -> list[T]:
    """`work(start, stop)` for each chunk of the rows. Every start is a multiple of LANES."""
    size = max(_CHUNK_VALUES // max(columns, 1) // LANES, 1) * LANES
    if rows <= size:
        return [work(0, rows)]
    starts = range(0, rows, size)
    waiting = list(reversed(starts))
    results: dict[int, T] = {}
    failures: list[BaseException] = []

    def take_chunks() -> None:
        try:
            while not failures:
                try:
                    start = waiting.pop()
                except IndexError:
                    return
                results[start] = work(start, min(start + size, rows))
        except BaseException as failure:  # Raised again below, Ctrl-C included.
            failures.append(failure)

    pool = []
    # Where no thread can be started, the caller does all the work.
    with contextlib.suppress(RuntimeError):
        for _ in range(min(thread_count(), len(starts)) - 1):
            thread = threading.Thread(target=take_chunks, name="abstain-kernel")
            thread.start()
            pool.append(thread)
    take_chunks()
    for thread in pool:
        thread.join()
    if failures:
        raise failures[0]
    return [results[start] for start in starts]
