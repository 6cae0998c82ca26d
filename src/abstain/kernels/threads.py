"""Work shared out among threads.

A pool lives for one call only. So users' threads share no state through it, and a fork inherits none.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar, overload

from abstain.kernels.layout import LANES

T = TypeVar("T")

# Enough to outweigh starting a thread, and few enough that a temporary copy of them stays small.
CHUNK_VALUES = 1 << 19
_MAX_THREADS = 16


class cached_property(functools.cached_property[T]):
    """As in Python 3.12. That of 3.11 has one lock for all instances, which a fork can inherit held."""

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T | Self:
        if instance is None:
            return self
        return vars(instance).setdefault(str(self.attrname), self.func(instance))


def thread_count() -> int:
    """ABSTAIN_THREADS; else OMP_NUM_THREADS, which Ray and joblib set for their workers; else the cores."""
    for variable in ("ABSTAIN_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(variable, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_THREADS)


def run_all(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """The result of each task. They run at once as far as they release the GIL."""
    waiting = list(reversed(range(len(tasks))))
    results: dict[int, T] = {}
    failures: list[BaseException] = []

    def take_tasks() -> None:
        try:
            while not failures:
                try:
                    position = waiting.pop()
                except IndexError:
                    return
                results[position] = tasks[position]()
        except BaseException as failure:  # Raised again below, Ctrl-C included.
            failures.append(failure)

    pool = []
    # Where no thread can be started, the caller does all the work.
    with contextlib.suppress(RuntimeError):
        for _ in range(min(thread_count(), len(tasks)) - 1):
            thread = threading.Thread(target=take_tasks, name="abstain-kernel")
            thread.start()
            pool.append(thread)
    take_tasks()
    for thread in pool:
        thread.join()
    if failures:
        raise failures[0]
    return [results[position] for position in range(len(tasks))]


def map_rows(work: Callable[[int, int], T], rows: int, columns: int) -> list[T]:
    """`work(start, stop)` for each chunk of rows. Chunks start at multiples of LANES."""
    size = max(CHUNK_VALUES // max(columns, 1) // LANES, 1) * LANES
    if rows <= size:
        return [work(0, rows)]
    return run_all(
        [functools.partial(work, start, min(start + size, rows)) for start in range(0, rows, size)]
    )
