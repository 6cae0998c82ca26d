"""What a policy promises, as stored and as said."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from abstain import wording
from abstain.errors import listing

By = Literal["class", "group"]
Rate = Annotated[float, Meta(gt=0, lt=1)]

IN_DOUBT = "In doubt: "
"""Starts each note that questions the guarantee. Policy files hold it."""


class Promise(Struct, frozen=True):
    """One certified limit.

    Attributes:
        kind: "risk" limits the share of wrong answers among accepted rows. "missed" limits the share of a
            true class that is accepted with a wrong answer.
        name: For "risk", the predicted class or the group, or None for all rows. For "missed", the class.
    """

    kind: Literal["risk", "missed"]
    limit: Rate
    name: str | None = None


class Certificate(Struct, frozen=True):
    """How the thresholds were chosen, and what that guarantees. Without promises, nothing.

    Attributes:
        method: "walk", "sgr", "missed", "uncertified", "coverage", "cost" or "degre".
        aim: What was asked for, to follow "It aims at".
        confidence_level: All promises hold together, but for a chance of one minus this.
        to_review: For each class or group that has no threshold, what it lacks.
        notes: Further sentences for the user.
    """

    method: str
    aim: str
    promises: tuple[Promise, ...] = ()
    confidence_level: Rate | None = None
    to_review: dict[str, str] = {}
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.promises and self.confidence_level is None:
            raise ValueError("promises need a confidence level")

    @property
    def certified(self) -> bool:
        return bool(self.promises)

    @property
    def max_risk(self) -> float | None:
        """The certified limit on the risk over all accepted rows: per class or group, the loosest one."""
        return max((promise.limit for promise in self.promises if promise.kind == "risk"), default=None)

    @property
    def _doubts(self) -> list[str]:
        """The notes that put the guarantee in doubt."""
        return [note for note in self.notes if note.startswith(IN_DOUBT)]

    def _guarantee(self, by: By | None, per_unit: bool) -> str:
        """The promises in plain words, or a plain statement that there are none."""
        if self.confidence_level is None or not self.promises:
            return f"UNCERTIFIED: this rule guarantees no error rate. It aims at {self.aim}."
        limits: dict[tuple[str, float], list[str | None]] = {}
        for promise in self.promises:
            limits.setdefault((promise.kind, promise.limit), []).append(promise.name)
        claims = "; ".join(_claim(kind, limit, names, by) for (kind, limit), names in limits.items())
        together = ", for all of these at once" if len(self.promises) > 1 else ""
        text = (
            f"Guaranteed: {claims}. The confidence level is {wording.target(self.confidence_level)}"
            f"{together}: at most {wording.target(1 - self.confidence_level)} of labelled samples like this "
            "one would lead to a rule that breaks the promise."
        )
        if per_unit:
            text += (
                " It covers one row drawn at random from a new unit, so every unit counts equally; "
                "it does not cover all rows pooled."
            )
        return text

    def _assumption(self, per_unit: bool) -> str:
        """What must stay true."""
        drawn = "units" if per_unit else "cases"
        text = (
            f"This assumes the same model, and new {drawn} drawn independently from the same population as "
            f"the labelled ones"
        )
        if self.certified and self.max_risk is None:
            return f"{text}. The mix of classes may change; the cases within each class may not."
        return f"{text}, with the same mix of classes."


def _claim(kind: str, limit: float, names: list[str | None], by: By | None) -> str:
    share, which = wording.target(limit), listing(names, 4)
    each = "each of " if len(names) > 1 else ""
    if kind == "missed":
        return f"at most {share} of the true cases of {each}{which} are accepted with a wrong answer"
    if names == [None]:
        return f"at most {share} of accepted predictions are wrong"
    where = f"of {each}{which}" if by == "class" else f"in {each}group{'s' if each else ''} {which}"
    return f"at most {share} of accepted predictions {where} are wrong"
