"""What every goal is: scored rows in, thresholds and a certificate out."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from abstain.goals.certificate import By, Certificate

MIN_CELL_ROWS = 10
"""The fewest rows from which a class or group gets a threshold of its own without a certificate."""


@dataclass(frozen=True)
class Rows:
    """Scored rows that nothing was tuned on. Every array has one value a row.

    Attributes:
        scores: No NaN. A row that scores plus infinity is never accepted.
        labels: Indices into `classes`, as is `predicted`. None for a goal that needs no labels.
        cells: With `by`, an index into `cell_names`, or -1 for a row in no cell.
        confidence: The probability that the prediction is right, for a goal that `reads_confidence`.
    """

    scores: np.ndarray
    predicted: np.ndarray
    labels: np.ndarray | None
    classes: list[str]
    by: By | None = None
    cells: np.ndarray | None = None
    cell_names: list[str] = field(default_factory=list)
    confidence: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> Rows:
        arrays = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return dataclasses.replace(self, **arrays)

    @property
    def errors(self) -> np.ndarray:
        assert self.labels is not None
        return self.predicted != self.labels

    def by_cell(self) -> Iterator[tuple[str | None, Rows]]:
        """Each class or group with its rows; without `by`, all rows under the name None."""
        if self.cells is None:
            yield None, self
            return
        order = np.argsort(self.cells, kind="stable")
        edges = np.searchsorted(self.cells[order], np.arange(len(self.cell_names) + 1))
        for name, start, stop in zip(self.cell_names, edges, edges[1:], strict=False):
            yield name, self[order[start:stop]]


@dataclass(frozen=True)
class Selection:
    """A row is accepted when its score is at most its threshold. Thresholds are finite; None accepts nothing.

    Attributes:
        threshold: For every row whose class or group is not in `thresholds`.
        thresholds: By the name of the predicted class or the group.
    """

    certificate: Certificate
    threshold: float | None = None
    thresholds: dict[str, float | None] = field(default_factory=dict)

    @classmethod
    def of_cells(cls, certificate: Certificate, chosen: dict[str | None, float | None]) -> Selection:
        """From one threshold for each name that `Rows.by_cell` gave."""
        named = {name: threshold for name, threshold in chosen.items() if name is not None}
        return cls(certificate, chosen.get(None), named)


class Goal(ABC):
    """What the user wants of a threshold."""

    needs_labels: ClassVar[bool] = True
    reads_confidence: ClassVar[bool] = False

    @property
    def certifies(self) -> bool:
        """Whether it makes promises. If so it is given one row a unit."""
        return False

    @abstractmethod
    def choose(self, rows: Rows, rng: np.random.Generator) -> Selection:
        """The thresholds. Raises NotCertifiable if there is none that meets the goal."""


class EstimatedGoal(Goal):
    """A goal without promises: it meets its aim on the rows at hand, in each cell alike."""

    method: ClassVar[str]

    @property
    @abstractmethod
    def aim(self) -> str:
        """What is asked for, to follow "It aims at"."""

    @abstractmethod
    def threshold(self, rows: Rows) -> float | None:
        """A finite threshold for one cell's rows, or None to accept none of them."""

    def choose(self, rows: Rows, rng: np.random.Generator) -> Selection:
        chosen: dict[str | None, float | None] = {}
        to_review = {}
        for name, cell in rows.by_cell():
            too_few = name is not None and len(cell) < MIN_CELL_ROWS
            chosen[name] = None if too_few else self.threshold(cell)
            if name is not None and chosen[name] is None:
                lack = f"it has {len(cell)} of the {MIN_CELL_ROWS} rows that a threshold needs"
                to_review[name] = lack if too_few else "accepting none of it serves the goal best"
        aim = f"{self.aim} in each {'predicted ' * (rows.by == 'class')}{rows.by}" if rows.by else self.aim
        return Selection.of_cells(Certificate(self.method, aim, to_review=to_review), chosen)
