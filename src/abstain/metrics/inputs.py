"""What every metric asks of its arguments."""

import math
from typing import Any

import numpy as np

from abstain.errors import InputError, listing
from abstain.predictions.arrays import as_column, as_numbers, row_name


def checked_pair(values: Any, flags: Any, what: str, flags_are: str) -> tuple[np.ndarray, np.ndarray]:
    """One number and one bool a row. Float32 stays float32, which sorts twice as fast."""
    values, flags = as_column(as_numbers(values, what), what), as_column(flags, flags_are)
    if len(values) != len(flags):
        raise InputError(f"{what} has {len(values):,} rows, but {flags_are} has {len(flags):,}.")
    if len(values) and math.isnan(values.max()):
        raise InputError(
            f"{what} holds NaN, first at {row_name(int(np.isnan(values).argmax()))}. "
            "Mend or remove such rows."
        )
    return values, flags if flags.dtype == bool else _as_flags(flags, flags_are)


def _as_flags(values: np.ndarray, what: str) -> np.ndarray:
    numbers = as_numbers(values, what) if values.dtype.kind not in "iuf" else values
    flags = numbers == 1
    other = ~flags & (numbers != 0)
    if other.any():
        row = int(other.argmax())
        raise InputError(
            f"{what} must hold True or False (or 1 or 0), but {row_name(row)} has {listing([values[row]])}. "
            "Compare the predictions with the labels, and pass the result."
        )
    return flags


def checked_number(value: Any, what: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if math.isnan(number):
        raise InputError(f"{what} must be a number, not {value!r}.")
    return number


def checked_share(value: Any, what: str) -> float:
    share = checked_number(value, what)
    if not 0 <= share <= 1:
        raise InputError(f"{what} must lie between 0 and 1, not {share:g}. Write 5% as 0.05.")
    return share


def rows_in_share(share: float, rows: int) -> int:
    """⌈share × rows⌉, safe from rounding: in floats, 0.55 × 100 exceeds 55."""
    return math.ceil(share * rows * (1 - 1e-14))
