"""From a name to a score's values."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from abstain.errors import InputError, unknown_name
from abstain.predictions import Predictions
from abstain.predictions.checks import require_labelled, require_predictions
from abstain.scores.base import Score
from abstain.scores.column import Column
from abstain.scores.registry import create, find, registered


def resolve(score: str | Score, data: Predictions, **settings: Any) -> Score:
    """The registered score or the data's own column of that name, checked against the data."""
    if not isinstance(score, str | Score):
        raise InputError(
            f"score takes one name or one Score, not {type(score).__name__}. Your own values go in the "
            'Predictions, as scores={"name": values}.'
        )
    if isinstance(score, Score) or score in data.scores:
        if settings:
            raise InputError(f"Settings such as {next(iter(settings))}= go with a registered score's name.")
        if isinstance(score, str):
            if find(score):
                raise InputError(f"The score column {score!r} has the name of a built-in score. Rename it.")
            score = Column(score)
    elif find(score) is None:
        raise unknown_name("score", score, [*sorted(registered().keys() - {Column.name}), *data.scores])
    else:
        score = create(score, settings)
    score.check(data)
    return score


@overload
def score(
    data: Predictions,
    name: str | Score = ...,
    *,
    tune: Predictions | None = ...,
    seed: int = ...,
    **settings: Any,
) -> np.ndarray: ...
@overload
def score(
    data: Predictions,
    name: list[Any] | tuple[Any, ...],
    *,
    tune: Predictions | None = ...,
    seed: int = ...,
    **settings: Any,
) -> dict[str, np.ndarray]: ...
def score(
    data: Predictions,
    name: str | Score | Sequence[str | Score] = "msp",
    *,
    tune: Predictions | None = None,
    seed: int = 0,
    **settings: Any,
) -> np.ndarray | dict[str, np.ndarray]:
    """One float64 a row, higher = more likely wrong; NaN for an invalid row.

    Args:
        name: A score or its name. A list gives a dict, in one pass over the outputs where possible.
        tune: Other labelled rows, for a score that learns.
        settings: Fields of the score, such as `temperature=2`.
    """
    require_predictions(data)
    names = [name] if isinstance(name, str | Score) else list(name)
    scores = [_ready(resolve(each, data, **settings), data, tune, seed) for each in names]
    values = compute_all(scores, data)
    if isinstance(name, str | Score):
        return values[0]
    labels = [each if isinstance(each, str) else each.label for each in names]
    if len(set(labels)) < len(set(names)):
        raise InputError("Two of these scores share a name, so one dict cannot hold both. Ask for each.")
    return dict(zip(labels, values, strict=True))


def _ready(score: Score, data: Predictions, tune: Predictions | None, seed: int) -> Score:
    if score.fitted:
        return score
    if tune is None:
        raise InputError(
            f"The score {score.label!r} learns from labelled rows. Pass other rows as tune=, "
            "or let abstain.compare or abstain.fit split the rows for you."
        )
    tune = _like(data, tune)
    score.check(tune)
    return score.fit(require_labelled(tune), seed)


def _like(data: Predictions, tune: Predictions) -> Predictions:
    """The tuning rows with the class order and prediction rule of the rows to score."""
    require_predictions(tune)
    ours, theirs = data.class_names, tune.class_names
    named = data.outputs is not None and None not in (data.classes, tune.classes)
    if (
        (data.outputs is None) != (tune.outputs is None)
        or data.n_members != tune.n_members
        or (data.outputs is not None and data.n_classes != tune.n_classes)
        or (named and set(ours) != set(theirs))
    ):
        raise InputError(
            f"tune must come from the same model, with the same classes. It is {tune!r}, against {data!r}."
        )
    if named and ours != theirs:
        tune = tune.with_class_order([theirs.index(name) for name in ours])
    return tune.with_rule(data.rule)


def compute_all(scores: Sequence[Score], data: Predictions) -> list[np.ndarray]:
    """The values of fitted scores. Those that can share a pass do."""
    families: dict[object, list[int]] = defaultdict(list)
    prepared = [score.prepare(data) for score in scores]
    for position, score in enumerate(scores):
        families[score.compute_many.__func__, id(prepared[position])].append(position)  # type: ignore[attr-defined]
    values: dict[int, np.ndarray] = {}
    for positions in families.values():
        family = [scores[position] for position in positions]
        values.update(zip(positions, family[0].compute_many(family, prepared[positions[0]]), strict=True))
    return [values[position] for position in range(len(scores))]
