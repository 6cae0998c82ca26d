"""The flags that write a report, shared by every command that can."""

from __future__ import annotations

import shlex
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from abstain.cli.output import note
from abstain.errors import AbstainWarning, InputError
from abstain.io.atomic import PathLike, check_output

if TYPE_CHECKING:
    from abstain.report import Report

ReportFile = Annotated[
    Path | None, typer.Option("--report", metavar="R.html", help="Also write a self-contained page.")
]
NoRowDetails = Annotated[
    bool,
    typer.Option("--no-row-details", help="Keep every id, image and single row's score out of the page."),
]
Images = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Where the ids name image files, for thumbnails in the page."),
]


class Reporting:
    """One command's report. Make it before the work starts: it checks the flags, and notes every warning.

    Args:
        taken: The command's inputs and other outputs, none of which the page may replace.

    Attributes:
        options: For the functions of `abstain.report`.
    """

    def __init__(
        self,
        context: typer.Context,
        path: Path | None,
        taken: Iterable[PathLike | None],
        no_row_details: bool = False,
        images: Path | None = None,
    ) -> None:
        self._path, self._command = path, shlex.join(["abstain", *(context.obj or ["..."])])
        self._cautions: list[str] = []
        self.options: dict[str, Any] = {"row_details": not no_row_details, "cautions": self._cautions}
        if path is None:
            if images is not None:
                raise InputError("--images goes with a page. Name one, as in --report report.html.")
            return
        from abstain.report.page import check_page_name
        from abstain.report.thumbnails import check_images

        others = [Path(name) for name in taken if name]
        check_output(path, others)
        if any(path.resolve() == other.resolve() for other in others):
            raise InputError(f"Cannot write the report to {path}: this command uses that file already.")
        check_page_name(path)
        if images is not None:
            check_images(images, row_details=not no_row_details)
            self.options["images"] = images
        self._note_warnings()

    def __bool__(self) -> bool:
        return self._path is not None

    def _note_warnings(self) -> None:
        """Until the command ends, when `app.run` puts the first handler back."""
        show = warnings.showwarning

        def noting(message: Warning | str, *details: Any, **more: Any) -> None:
            if isinstance(message, AbstainWarning):
                self._cautions.append(str(message))
            show(message, *details, **more)

        warnings.showwarning = noting

    def write(self, report: Report) -> dict[str, Any]:
        """Write the page, and return its summary."""
        assert self._path is not None
        report.save(self._path, self._command)
        note(f"Wrote {self._path}.")
        return report.summary
