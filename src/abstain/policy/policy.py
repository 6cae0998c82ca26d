"""A fitted accept/reject rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from abstain import wording
from abstain.decisions import Decisions, Reason
from abstain.errors import InputError, listing
from abstain.goals.certificate import By, Certificate
from abstain.io.atomic import PathLike, write_atomically
from abstain.kernels.threads import cached_property
from abstain.policy import storage
from abstain.policy.evidence import Evidence
from abstain.policy.inputs import Inputs, overridden
from abstain.predictions import Predictions
from abstain.predictions.classes import as_text
from abstain.scores import Score, registry
from abstain.version import __version__

_CELLS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A score, thresholds and what they guarantee. Made by `abstain.fit`; stored as plain JSON.

    A row is accepted when its score is at most its threshold. A threshold of None accepts nothing.

    Attributes:
        why: How the score was chosen, if `auto` chose it.
        threshold: For every row whose predicted class or group is not in `thresholds`.
        by: What the names in `thresholds` are: predicted classes or groups.
    """

    score: Score
    why: str
    threshold: float | None
    by: By | None
    thresholds: dict[str, float | None]
    certificate: Certificate
    inputs: Inputs
    evidence: Evidence
    written_by: str = f"abstain {__version__}"

    @property
    def certified(self) -> bool:
        """Whether it guarantees anything."""
        return self.certificate.certified

    @cached_property
    def id(self) -> str:
        """A digest of the whole policy."""
        return str(self.to_dict()["id"])

    def apply(self, data: Predictions) -> Decisions:
        """Decide each row. An invalid row is rejected; rows from another sort of model are refused."""
        return self._assess(data)[1]

    def _assess(self, data: Predictions) -> tuple[Predictions, Decisions]:
        """The rows as the policy sees them (its class order, its prediction), and its decisions."""
        given, data = data, self.inputs.align(data)
        self.score.check(data)
        # Names that only the new rows bring label the decisions; thresholds and promises go by column.
        foreign = data.classes is None and set(given.class_names) != set(data.class_names)
        names = given.classes if foreign else data.classes
        # The certificate is about the argmax, not about another prediction that a row states.
        by_argmax = self.inputs.prediction == "argmax" and data.rule.decision_threshold is None
        other = overridden(data) if by_argmax and data.stated is not None else None
        data = self.score.prepare(data)
        scores = self.score.compute(data) if len(data) else np.empty(0)
        reasons = decide(scores, data, self.threshold, self.by, self.thresholds)
        if other is not None:
            reasons[other & (reasons != Reason.INVALID)] = Reason.OVERRIDDEN
        return data, Decisions(scores, data.predicted, reasons, names, data.ids, data.source.first_row)

    def guarantee(self) -> str:
        """What is promised and under which assumption, or that nothing is."""
        per_unit = self.evidence.per_unit
        text = f"{self.certificate._guarantee(self.by, per_unit)} {self.certificate._assumption(per_unit)}"
        if self.certificate._doubts:
            text += " Its rows gave reason to doubt that: see the policy's notes."
        return text

    def describe(self) -> str:
        """The policy in plain words, one paragraph a line."""
        lines = [self._outcome(), self.guarantee(), *self.certificate.notes]
        if lacks := self.certificate.to_review:
            # "And 1 more" would take the room of what it hides.
            most = _CELLS_SHOWN + (len(lacks) == _CELLS_SHOWN + 1)
            shown = [f"{listing([name])} ({lack})" for name, lack in lacks.items()][:most]
            more = f"; and {len(lacks) - len(shown):,} more" if len(lacks) > len(shown) else ""
            lines.append(f"Always sent to a person, by {self._cell}: {'; '.join(shown)}{more}.")
        return "\n".join([*lines, f"{self._rule()} {self.why}".strip()])

    @property
    def _cell(self) -> str:
        return "predicted class" if self.by == "class" else "group"

    def _outcome(self) -> str:
        overall = self.evidence.breakdown.overall
        text = (
            f"The rule accepts about {wording.percent(overall.coverage)} of predictions and sends "
            f"{wording.percent(1 - overall.coverage)} to a person."
        )
        rows = wording.count(overall.rows, "row")
        if self.evidence.per_unit:
            text, rows = f"Counting every unit equally, t{text[1:]}", f"{rows}, one a unit,"
        if overall.errors is None or not overall.accepted:
            return f"{text} That is measured on {rows.rstrip(',')}."
        return (
            f"{text} On {rows} from which it was set, {wording.percent(overall.risk, 2)} of accepted ones "
            f"were wrong, against {wording.percent(overall.errors / overall.rows, 2)} with no rule."
        )

    def _rule(self) -> str:
        settings = ", ".join(
            f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in self.score.settings().items()
        )
        score = f"the score {self.score.label!r}" + (f" ({settings})" if settings else "")
        if self.by is not None:
            return f"A row is accepted when {score} is at most the threshold of its {self._cell}."
        if self.threshold is None:
            return f"No row is accepted, whatever {score}."
        return f"A row is accepted when {score} is at most {self.threshold:.6g}."

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        standing = (
            "IN DOUBT" if self.certificate._doubts else "certified" if self.certified else "UNCERTIFIED"
        )
        coverage = wording.percent(self.evidence.breakdown.overall.coverage)
        return f"Policy({standing}: {self.certificate.aim}; score {self.score.label!r}; accepts {coverage})"

    def _repr_html_(self) -> str:
        from abstain.report.notebook import policy_html

        return policy_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The content of the policy file."""
        fields = {name: getattr(self, name) for name in storage.StoredPolicy.__struct_fields__}
        fields["score"] = storage.StoredScore(self.score.name, self.why, registry.stored_settings(self.score))
        return storage.to_document(storage.StoredPolicy(**fields))

    @classmethod
    def from_dict(cls, document: Any, where: str = "This") -> Policy:
        """The policy that `to_dict` described."""
        stored = storage.from_document(document, where)
        if registry.find(stored.score.name) is None:
            raise InputError(
                f"{where} uses the score {stored.score.name!r}, which is not registered here. Install the "
                "package that provides it, or import the module that registers it."
            )
        fields = msgspec.structs.asdict(stored)
        fields["score"] = registry.create(stored.score.name, stored.score.settings)
        policy = cls(**fields, why=stored.score.why)
        # A later release may write the same policy with more fields; it keeps the id it was saved under.
        vars(policy)["id"] = document["id"]
        return policy

    def save(self, path: PathLike) -> None:
        """Write the policy as JSON, whole or not at all."""
        if registry.find(self.score.name) is not type(self.score):
            raise InputError(f"Register {type(self.score).__name__} with abstain.scores.register to save it.")
        write_atomically(path, msgspec.json.format(msgspec.json.encode(self.to_dict()), indent=1) + b"\n")

    @classmethod
    def load(cls, path: PathLike) -> Policy:
        """Read a policy file. Nothing in it is run."""
        return cls.from_dict(storage.read_document(path), str(path))


def cells_of(data: Predictions, by: By) -> tuple[list[str], np.ndarray]:
    """The names of the predicted classes or groups, and each row's index among them; -1 for a blank."""
    if by == "class":
        return data.class_names, data.predicted
    if data.groups is None:
        raise InputError("by='group' needs a group for each row. Pass groups= (--groups).")
    names, cells = as_text(data.groups)
    if "" in names:
        blank = names.index("")
        return names[:blank] + names[blank + 1 :], np.where(cells == blank, -1, cells - (cells > blank))
    return names, cells


def decide(
    scores: np.ndarray,
    data: Predictions,
    threshold: float | None,
    by: By | None,
    thresholds: dict[str, float | None],
) -> np.ndarray:
    """A Reason a row."""
    if by is None:
        reasons = (~(scores <= (np.nan if threshold is None else threshold))).view(np.uint8)
    else:
        names, cells = cells_of(data, by)
        # The extra entry is for index -1, a row in no cell. None becomes NaN, which no score is under.
        limits = np.array([*(thresholds.get(name, threshold) for name in names), threshold], dtype=np.float64)
        known = np.array([*(name in thresholds for name in names), False])
        refusals = np.where(
            np.isnan(limits), np.where(known, Reason.UNCERTIFIED, Reason.UNSEEN), Reason.UNCERTAIN
        )
        reasons = refusals.astype(np.uint8)[cells]
        reasons[scores <= limits[cells]] = Reason.ACCEPTED
    reasons[np.isnan(scores) | data.invalid] = Reason.INVALID
    return reasons
