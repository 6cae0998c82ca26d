"""NumPy arrays from whatever holds the user's numbers: lists, pandas, Polars or PyTorch."""

from typing import Any

import numpy as np

from abstain.errors import InputError


def as_array(values: Any, what: str) -> np.ndarray:
    """Any array-like as a NumPy array, without a copy where possible."""
    if callable(values) and not hasattr(values, "__array__"):
        raise InputError(f"{what} is a model or a function. Call it, and pass what it returns.")
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return (values.float() if "bfloat16" in str(values.dtype) else values).numpy()
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float if values.dtype.kind == "f" else object), np.nan)
    try:
        if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
            return np.stack([as_array(part, what) for part in values])
        if hasattr(values, "to_numpy"):
            values = values.to_numpy()
        array = np.asarray(values)
        if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
            # NumPy would turn a NaN among names into the name "nan".
            return np.asarray(values, dtype=object)
        if array.dtype == object and array.ndim == 1 and array.size and np.ndim(array[0]) == 1:
            return np.stack(list(array))
    except ValueError as error:
        raise InputError(f"The rows of {what} differ in length. Give every row the same length.") from error
    return array


def as_numbers(values: Any, what: str) -> np.ndarray:
    """A C-ordered float32 or float64 array. Half precision is widened: sums in it stall at 2,048."""
    array = as_array(values, what)
    if array.dtype.kind in "cmMV":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}.")
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    try:
        return np.asarray(array, dtype=np.float32 if narrow else np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers only ({error}).") from error


def as_column(values: Any, what: str, rows: int | None = None, *, numeric: bool = False) -> np.ndarray:
    """One value a row, shape (n,)."""
    array = as_numbers(values, what).astype(np.float64, copy=False) if numeric else as_array(values, what)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        hint = " If they are one-hot, pass their argmax." if what == "labels" and array.ndim == 2 else ""
        raise InputError(f"{what} must hold one value a row, but has shape {array.shape}.{hint}")
    if rows is not None and len(array) != rows:
        raise InputError(f"{what} has {len(array):,} rows, but the predictions have {rows:,}.")
    return array


def row_name(index: int) -> str:
    """A row as both people and programs count it."""
    return f"row {index + 1:,} (index {index})"
