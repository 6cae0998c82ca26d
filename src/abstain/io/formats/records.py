"""Columns from Python values of any mix, as JSON and pandas hold them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from abstain.errors import InputError
from abstain.io.limits import MAX_NESTING, check_width
from abstain.predictions.outputs import MAX_CLASSES

SPARK_VECTOR = {"type", "size", "indices", "values"}
_NOTHING = type(None)


def series_of(name: str, cells: Sequence[Any], depth: int = 0) -> list[pl.Series]:
    """An object becomes a column a key, and a list of objects a list a key. Any other mix becomes text."""
    if depth > MAX_NESTING:
        raise InputError(f"The value {name[:60]!r} is nested deeper than the limit of {MAX_NESTING}.")
    types = set(map(type, cells)) - {_NOTHING}
    if types == {dict}:
        keys = dict.fromkeys(key for cell in cells if cell for key in cell)
        check_width(len(keys), name or "The file")
        if {"type", "values"} <= keys.keys() <= SPARK_VECTOR:
            parts = [
                series_of(name, _field(cells, key), depth + 1)[0] for key in ("size", "indices", "values")
            ]
            return [spark_vectors(*parts).alias(name)]
        stem = f"{name}." if name else ""
        return [leaf for key in keys for leaf in series_of(f"{stem}{key}", _field(cells, key), depth + 1)]
    if types and types <= {list, tuple}:
        return _lists(name, cells, depth)
    try:
        if types <= {str} or types <= {bool}:
            return [pl.Series(name, cells, pl.Boolean if types == {bool} else pl.String)]
        if types <= {int, float}:
            return [pl.Series(name, cells, pl.Int64 if types == {int} else pl.Float64)]
    except (OverflowError, TypeError, ValueError):
        pass  # A whole number beyond 64 bits, or half of a surrogate pair.
    return [pl.Series(name, [cell if cell is None else _text(cell) for cell in cells], pl.String)]


def _field(cells: Sequence[Any], key: Any) -> list[Any]:
    return [cell.get(key) if cell else None for cell in cells]


def _text(cell: Any) -> str:
    text = json.dumps(cell, default=str) if isinstance(cell, dict | list) else str(cell)
    return text.encode(errors="replace").decode()


def _lists(name: str, cells: Sequence[Any], depth: int) -> list[pl.Series]:
    """The items of all the lists are typed together, then cut back into rows."""
    lengths = np.array([len(cell or ()) for cell in cells], dtype=np.int64)
    leaves = series_of(name, [item for cell in cells if cell for item in cell], depth + 1)
    if lengths.min() == lengths.max() > 0 and not any(leaf.dtype.is_nested() for leaf in leaves):
        return [leaf.reshape((len(cells), int(lengths[0]))).arr.to_list() for leaf in leaves]
    rows = pl.DataFrame({"row": np.arange(len(cells))})
    owners = np.repeat(np.arange(len(cells)), lengths)
    gathered = (pl.DataFrame({"row": owners, "item": leaf}).group_by("row").agg("item") for leaf in leaves)
    return [
        rows.join(lists, on="row", how="left", maintain_order="left")["item"].alias(leaf.name)
        for lists, leaf in zip(gathered, leaves, strict=True)
    ]


def spark_vectors(sizes: pl.Series, indices: pl.Series, values: pl.Series) -> pl.Series:
    """Spark's vectors as lists. A sparse one has a size and indices."""
    if indices.null_count() == len(indices):
        return values
    rows = values.to_list()
    for row, (size, places) in enumerate(zip(sizes, indices.to_list(), strict=True)):
        if places is None:
            continue
        fits = isinstance(size, int) and size <= MAX_CLASSES and len(places) == len(rows[row] or ())
        if not fits or not all(isinstance(place, int) and 0 <= place < size for place in places):
            raise InputError(f"The sparse vector in row {row + 1:,} is damaged.")
        dense = np.zeros(size)
        dense[places] = rows[row]
        rows[row] = dense.tolist()
    return pl.Series(rows, dtype=pl.List(pl.Float64), strict=False)
