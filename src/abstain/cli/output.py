"""How commands print. Results go to standard output, all else to standard error; users' text stays text."""

import json
import math
import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Annotated, Any, TextIO

import typer

from abstain.errors import AbstainWarning
from abstain.wording import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SeedOption = Annotated[int, typer.Option(metavar="N", min=0, help="Seed of every random choice.")]

_warned: list[str] = []


class Status(IntEnum):
    DONE = 0
    BAD_INPUT = 2
    NOT_CERTIFIABLE = 3
    ALARM = 4


def _write(text: str, stream: TextIO) -> None:
    """Wrapped for a terminal, and one line a paragraph for a pipe, where it may be searched."""
    width = min(shutil.get_terminal_size().columns, 110)
    for line in printable(text).split("\n"):
        if stream.isatty():
            indent = " " * (len(line) - len(line.lstrip()))
            line = textwrap.fill(
                line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
        print(line, file=stream)


def say(text: str = "") -> None:
    """Print a result."""
    _write(text, sys.stdout)


def say_paragraphs(text: str) -> None:
    """Print what a result's `describe` gives, one paragraph a line."""
    say(text.replace("\n", "\n\n"))


def note(text: str) -> None:
    """Print an account, a warning or an error."""
    _write(text, sys.stderr)


@contextmanager
def showing_warnings() -> Iterator[None]:
    """For the length of a command, print each warning once and keep ours for `warned`."""
    said: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            note(f"Warning: {message}")
            if isinstance(message, AbstainWarning):
                _warned.append(str(message))

    _warned.clear()
    with warnings.catch_warnings(action="always", category=AbstainWarning):
        warnings.showwarning = show
        yield


def warned() -> list[str]:
    """The command's warnings so far."""
    return list(_warned)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Print a table. Columns are right-aligned, but for those in `left`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(
            Text(printable(title)), justify="left" if position in left else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell).replace("\n", "\\n")) for cell in row))
    Console(highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def print_json(result: dict[str, Any], *, add_warnings: bool = True) -> None:
    """Print strict JSON: an undefined figure is null. Warnings go in too: scripts read nothing else."""
    if add_warnings:
        result = result | {"warnings": list(dict.fromkeys([*_warned, *result.get("warnings", ())]))}
    print(json.dumps(_defined(result), indent=2, allow_nan=False))


def _defined(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    if hasattr(value, "tolist"):
        return _defined(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
