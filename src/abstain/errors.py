"""What abstain raises and warns."""

import difflib
import importlib.util
import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


class InputError(ValueError):
    """Bad data or options. The message says what is wrong, where, and how to fix it."""


class MissingExtra(InputError, ImportError):
    """An optional dependency is not installed."""


class NotCertifiable(Exception):
    """The rows cannot support the target. Says what they could certify and what more is needed.

    Attributes:
        lowest_risk: The lowest target that these rows could certify, or None if there is none.
        more_labels: Roughly how many more labelled rows the target needs; None if they show no way
            to it, and then `details["hopeless"]` says whether they rule it out.
        details: Further plain figures, for JSON.
    """

    def __init__(
        self,
        message: str,
        lowest_risk: float | None = None,
        more_labels: int | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.lowest_risk = lowest_risk
        self.more_labels = more_labels
        self.details = details or {}


class AbstainWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AbstainWarning, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather this thread's warnings, unshown. `warnings.catch_warnings` would affect every thread."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def require_extra(extra: str, *modules: str, purpose: str) -> None:
    """Raise MissingExtra unless every module can be imported. Imports nothing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtra(
                f"{purpose} needs {module}, which is not installed. "
                f'In a clone of abstain, run: pip install ".[{extra}]"'
            )


def listing(values: Iterable[object], most: int = 8) -> str:
    """A few values for a message, quoted so that stray spaces and control characters show."""
    items = [value.item() if hasattr(value, "item") else value for value in values]
    shown = [repr(item if len(str(item)) <= 60 else f"{str(item)[:57]}...") for item in items[:most]]
    return ", ".join(shown) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a misspelt choice."""
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {what} {name!r}.{hint} Choose from {listing(choices, 40)}.")
