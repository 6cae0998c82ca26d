"""Which rows a model is run on."""

from collections.abc import Mapping
from typing import Any

from abstain.errors import InputError
from abstain.nn.data import Dataset
from abstain.nn.data.sources import read_source
from abstain.nn.data.splits import limited, split_rows
from abstain.nn.model import Model
from abstain.nn.settings import Data


def rows_for(model: Model, source: str | None, reading: Mapping[str, Any]) -> tuple[Dataset, bool]:
    """The rows of a source, and whether the model was trained on that source.

    If it was, the rows are split as they were then. Other sources keep their own splits only, so a split
    that training drew can never be mistaken for another.
    """
    trained = model.run.data if model.run else None
    if source is None:
        if trained is None:
            raise InputError("Name the data after the model: abstain infer MODEL DATA -o outputs.npz")
        rows = read_source(trained.replace(**reading))
        if rows.fingerprint != model.data_fingerprint:
            raise InputError(
                f"{trained.source} has changed since training, so its held-out rows cannot be found again. "
                "Restore it, or name data that the model has not seen."
            )
        return split_rows(rows, trained), True
    if trained is not None:
        columns = {
            name: getattr(trained, name) for name in ("label_column", "text_column", "units", "resplit")
        }
        if any(columns.values()) or trained.units is not None:
            try:
                rows = read_source(Data(source).replace(**columns | dict(reading)))
            except InputError:
                pass  # It lacks the training data's columns, so it is other data.
            else:
                if rows.fingerprint == model.data_fingerprint:
                    return split_rows(rows, trained), True
    rows = read_source(Data(source).replace(**reading))
    if trained is not None and rows.fingerprint == model.data_fingerprint:
        return split_rows(rows, trained), True
    return rows, False


def limited_to(rows: Dataset, limit: int | None) -> Dataset:
    return limited(rows, Data(rows.name, limit=limit))
