"""What charts are made of: plain values that know nothing of drawing."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Axis:
    """A title and a scale. Without a domain it fits the values, and includes 0 if `zero`."""

    title: str
    _: KW_ONLY
    percent: bool = False
    log: bool = False
    zero: bool = False
    domain: tuple[float, float] | None = None

    def place(self, value: float) -> float:
        """Where a value lies, from 0 to 1; the middle if the domain is not known."""
        if self.domain is None:
            return 0.5
        low, high, at = (math.log(each) if self.log else each for each in (*self.domain, value))
        return (at - low) / (high - low)


@dataclass(frozen=True)
class Mark:
    """A labelled point or, with only one of x and y, a labelled line across the chart."""

    label: str
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True, eq=False)
class Curve:
    """A line through (x, y), with a band from `low` to `high` if they are given.

    Attributes:
        guide: Drawn in grey, as for an ideal or a diagonal.
    """

    name: str
    x: Any
    y: Any
    low: Any = None
    high: Any = None
    _: KW_ONLY
    guide: bool = False
    points: bool = False

    @classmethod
    def across(cls, name: str, x: Any, runs: Any) -> Self:
        """The mean of several runs over the same x, with a band from the lowest to the highest."""
        values = np.atleast_2d(np.asarray(runs, dtype=np.float64))
        return cls(name, x, values.mean(axis=0), values.min(axis=0), values.max(axis=0))


@dataclass(frozen=True)
class Estimate:
    """A value with its interval. Estimates of one name and different `series` lie side by side."""

    name: str
    value: float | None
    low: float | None = None
    high: float | None = None
    series: str = ""


@dataclass(frozen=True)
class Box:
    """A box plot's five figures. Boxes of one name and different `series` lie side by side."""

    name: str
    low: float
    lower_quartile: float
    median: float
    upper_quartile: float
    high: float
    series: str = ""

    @classmethod
    def of(cls, name: str, values: Any, series: str = "") -> Self:
        """From the finite values, with whiskers at the lowest and the highest."""
        values = np.asarray(values, dtype=np.float64).ravel()
        values = values[np.isfinite(values)]
        low, lower, median, upper, high = np.quantile(
            values if len(values) else math.nan, np.linspace(0, 1, 5)
        )
        return cls(name, low, lower, median, upper, high, series)
