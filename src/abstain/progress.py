"""Progress of long work, on standard error. Silent unless switched on, as the command line does."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 10.0
_shown: ContextVar[bool] = ContextVar("progress_shown", default=False)


@contextmanager
def showing(shown: bool = True) -> Iterator[None]:
    """Show (or hide) the progress of whatever runs inside."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def task(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds finished steps.

    Work that ends within a second prints nothing. A terminal gets one line, redrawn; a log gets a line
    every ten seconds.
    """
    if not _shown.get():
        yield lambda steps: None
        return
    terminal = sys.stderr.isatty()
    start = time.monotonic()
    done, due, drawn = 0, start + _QUIET_SECONDS, False

    def advance(steps: int) -> None:
        nonlocal done, due, drawn
        done += steps
        now = time.monotonic()
        if now < due or done == total:
            return
        line = f"{description}: {done:,}"
        if total and done:
            left = (now - start) * max(total - done, 0) / done
            line += f" of {total:,}, about {math.ceil(left):,} s left"
        print(f"\r\x1b[K{line}" if terminal else line, end="" if terminal else "\n", file=sys.stderr)
        sys.stderr.flush()
        due, drawn = now + (0.1 if terminal else _LOG_EVERY_SECONDS), True

    try:
        yield advance
    finally:
        if drawn and terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate, showing progress."""
    with task(description, len(items) if total is None and isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
