"""From files to Predictions."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from abstain.errors import InputError
from abstain.io.options import checked_options
from abstain.io.saved import METADATA, restored
from abstain.predictions import Predictions, Source


def _arrays(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix == ".npy":
        return {"outputs": np.load(path)}
    if path.suffix == ".npz":
        with np.load(path) as file:
            return {key: file[key] for key in file if key != "members"}
    import polars as pl

    frame = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path)
    roles = {
        "labels": ("label", "labels", "true_label", "y"),
        "ids": ("id",),
        "predicted": ("predicted", "prediction", "pred_label"),
        "confidence": ("confidence",),
        "groups": ("group", "groups"),
        "units": ("unit", "units"),
    }
    arrays = {role: frame[n].to_numpy() for role, names in roles.items() for n in names if n in frame.columns}
    rest = frame.drop([n for names in roles.values() for n in names], strict=False)
    return arrays if "confidence" in arrays else {**arrays, "outputs": rest.to_numpy()}


def read(source: Any, *, recipe: Mapping[str, Any] | None = None, **given: Any) -> Predictions:
    """Read a classifier's saved outputs."""
    options = checked_options(given)
    path = Path(source[0] if isinstance(source, list | tuple) else source)
    arrays = _arrays(path)
    origin = Source(str(path), (f"Read {path}.",), {})
    if METADATA in arrays:
        return restored(arrays, str(path), origin)
    if "outputs" in arrays:
        outputs = arrays.pop("outputs")
        guess = "probabilities" if np.nanmin(outputs) >= 0 and np.nanmax(outputs) < 1.01 else "logits"
        arrays[options.kind or (recipe or {}).get("kind") or guess] = outputs
    if options.labels is not None and Path(options.labels).is_file():
        found = _arrays(Path(options.labels))
        arrays["labels"] = found.get("labels", found.get("outputs"))
    if options.classes is not None:
        arrays["classes"] = options.classes
    return Predictions(**arrays, ignore=options.ignore, model_id=options.model_id, source=origin)


def read_batches(
    source: Any, *, recipe: Mapping[str, Any] | None = None, **given: Any
) -> Iterator[Predictions]:
    """Read in batches."""
    yield read(source, recipe=recipe, **given)
