"""Our own npz: everything that Predictions hold, with a format version and no pickles."""

import json
from typing import Any

import numpy as np

from abstain.errors import InputError
from abstain.io.atomic import PathLike, atomic_output
from abstain.predictions import NO_CLASS, Predictions, class_text
from abstain.predictions.checks import require_predictions

FORMAT_VERSION = 1
METADATA = "abstain"
SCORE_PREFIX = "score."


def write_predictions(data: Predictions, path: PathLike) -> None:
    """Save Predictions as an npz that `read` gives back unchanged. The file appears whole or not at all."""
    require_predictions(data)
    metadata = {
        "format_version": FORMAT_VERSION,
        "kind": data.kind,
        "classes": data.classes,
        "open_classes": data.open_classes,
        "one_column": data.one_column,
        "model_id": data.model_id,
        "provenance": data.provenance,
    }
    try:
        arrays: dict[str, Any] = {METADATA: np.array(json.dumps(metadata))}
    except (TypeError, ValueError) as error:
        raise InputError(f"provenance must hold plain JSON values only ({error}).") from error
    if data.outputs is not None:
        arrays[data.kind] = data.outputs
    columns = {
        "predicted": data.stated,
        "confidence": data.stated_confidence,
        "labels": data.labels,
        "ids": data.ids,
        "groups": data.groups,
        "units": data.units,
        "features": data.features,
        "classes": None if data.classes is None else np.array(data.class_names, dtype=str),
        **{SCORE_PREFIX + name: values for name, values in data.scores.items()},
    }
    arrays.update({name: _without_objects(values) for name, values in columns.items() if values is not None})
    with atomic_output(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def _without_objects(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "OT":
        return values
    return np.array(
        [value if isinstance(value, str) else class_text(value) for value in values.tolist()], str
    )


def restored(arrays: dict[str, np.ndarray], name: str, source: Any) -> Predictions:
    metadata = json.loads(str(arrays[METADATA]))
    given = {k: v for k, v in arrays.items() if k not in (METADATA, "labels", "classes") and "." not in k}
    classes = metadata["classes"]

    def named(codes: np.ndarray) -> np.ndarray:
        return (
            codes
            if classes is None
            else np.array([*classes, None], dtype=object)[np.where(codes == NO_CLASS, len(classes), codes)]
        )

    if "predicted" in given:
        given["predicted"] = named(given["predicted"])
    data = Predictions(
        **given,
        labels=named(arrays["labels"]) if "labels" in arrays else None,
        classes=classes,
        scores={k.removeprefix(SCORE_PREFIX): v for k, v in arrays.items() if k.startswith(SCORE_PREFIX)},
        provenance=metadata["provenance"],
        model_id=metadata["model_id"],
        source=source,
    )
    return data.replace(open_classes=metadata["open_classes"], one_column=metadata["one_column"])
