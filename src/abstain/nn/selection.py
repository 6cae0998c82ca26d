"""Which rows a model is run on."""

from collections.abc import Mapping
from typing import Any

from abstain.errors import InputError
from abstain.nn.data import Dataset
from abstain.nn.data.sources import read_source
from abstain.nn.data.splits import limited, split_rows
from abstain.nn.model import Model
from abstain.nn.settings import Data

_READING = ("root", "manifest", "label_column", "text_column", "units")


def rows_for(model: Model, source: str | None, reading: Mapping[str, Any]) -> tuple[Dataset, bool]:
    """The rows of a source, and whether the model was trained on that source.

    If it was, the rows are split as they were then. Other sources keep their own splits only, so a split
    that training drew can never be mistaken for another.
    """
    if model.run is None:
        if source is None:
            raise InputError("Name the data after the model: abstain infer MODEL DATA -o outputs.npz")
        return read_source(Data(source).replace(**reading)), False
    trained = model.run.data
    as_trained, rows = trained.replace(source=source or trained.source, **reading), None
    try:
        rows = read_source(as_trained)
    except InputError:  # Other data need not have the training data's columns or manifest.
        if source is None:
            raise
    if rows is not None and rows.fingerprint == model.data_fingerprint:
        return split_rows(rows, trained), True
    if source is None:
        raise InputError(
            f"{trained.source} has changed since training, so its held-out rows cannot be found again. "
            "Restore it, or name data that the model has not seen."
        )
    plain = Data(source).replace(**reading)
    alike = all(getattr(plain, name) == getattr(as_trained, name) for name in _READING)
    return rows if rows is not None and alike else read_source(plain), False


def limited_to(rows: Dataset, limit: int | None) -> Dataset:
    return limited(rows, Data(rows.name, limit=limit))
