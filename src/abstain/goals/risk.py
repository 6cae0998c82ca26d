"""Certified limits on the risk and on missed cases, overall or in each class or group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from abstain import wording
from abstain.errors import InputError, NotCertifiable, listing, unknown_name
from abstain.goals import shortfall, walk
from abstain.goals.alternatives import sgr_cuts, uncertified_cuts
from abstain.goals.base import Goal, Rows, Selection
from abstain.goals.certificate import Certificate, Promise
from abstain.goals.cost import CostGoal
from abstain.goals.missed import missed_cap
from abstain.goals.ranking import Ranking
from abstain.metrics import binomial
from abstain.metrics.inputs import checked_confidence_level, checked_share
from abstain.predictions import class_text

Method = Literal["walk", "sgr", "uncertified"]
Limits = float | Mapping[Any, float]

MOST_FALLBACKS = 4
LOWEST_LIMIT = 1e-9
_LACKS_SHOWN = 10


@dataclass(frozen=True)
class RiskGoal(Goal):
    """The widest (or cheapest) threshold that keeps every limit.

    Attributes:
        max_risk: The limit on wrong answers among accepted rows, or one for each class or group by name.
        max_missed: The limit on a true class accepted with a wrong answer: for every class, or by name.
        fallback: Looser risks to try in turn. They share half of the allowed chance of failure.
        cost: Take the cheapest certified threshold instead of the widest.
        tied: The share of rows that a floor has tied at the front, as known beforehand.
    """

    max_risk: Limits | None = None
    max_missed: Limits | None = None
    confidence_level: float = 0.95
    method: Method = "walk"
    fallback: Sequence[float] = ()
    cost: CostGoal | None = None
    tied: float = 0.0

    def __post_init__(self) -> None:
        checked_confidence_level(self.confidence_level)
        for option, limits in (("max_risk", self.max_risk), ("max_missed", self.max_missed)):
            if isinstance(limits, Mapping) and not limits:
                raise InputError(f"{option} is empty. Give a number, or one for each name.")
            if limits is not None:
                for limit in limits.values() if isinstance(limits, Mapping) else [limits]:
                    if checked_share(limit, option) < LOWEST_LIMIT:
                        raise InputError(f"{option} is {limit:g}; the lowest limit is {LOWEST_LIMIT:g}.")
        if self.method not in ("walk", "sgr", "uncertified"):
            raise unknown_name("method", self.method, ["walk", "sgr", "uncertified"])
        if self.method != "walk" and self.max_missed is not None:
            raise InputError("max_missed goes with the default method, 'walk', only.")
        if self.fallback:
            if self.max_risk is None or isinstance(self.max_risk, Mapping):
                raise InputError("fallback goes with one max_risk for all rows.")
            ladder = [self.max_risk, *(checked_share(risk, "fallback") for risk in self.fallback)]
            if ladder != sorted(set(ladder)) or len(self.fallback) > MOST_FALLBACKS:
                raise InputError(f"fallback takes up to {MOST_FALLBACKS} rising targets above max_risk.")

    @property
    def certifies(self) -> bool:
        return self.method != "uncertified"

    @property
    def part_delta(self) -> float:
        """The chance of failure allowed to the risk, and again to missed cases, if both are limited."""
        both = self.max_risk is not None and self.max_missed is not None
        return (1 - float(self.confidence_level)) / (2 if both else 1)

    def choose(self, rows: Rows, rng: np.random.Generator) -> Selection:
        if self.fallback and rows.by:
            raise InputError("fallback goes with one threshold for all rows, not with by=.")
        missed = _named_limits(self.max_missed, rows.classes, "class")
        caps = {
            name: missed_cap(rows, name, limit, self.part_delta / len(missed))
            for name, limit in missed.items()
        }
        promises = [Promise("missed", limit, name) for name, limit in missed.items()]
        if rows.by:
            return self._choose_by_cell(rows, caps, promises, rng)
        return self._choose_overall(rows, min(caps.values(), default=np.inf), promises, rng)

    def _choose_overall(
        self, rows: Rows, cap: float, promises: list[Promise], rng: np.random.Generator
    ) -> Selection:
        assert not isinstance(self.max_risk, Mapping)
        ranking, ties = Ranking(rows.scores, rows.errors), int(rng.integers(2**63))
        first_delta = self.part_delta / 2 if self.fallback else self.part_delta
        ladder = [(self.max_risk, first_delta)]
        ladder += [(risk, first_delta / len(self.fallback)) for risk in self.fallback]
        capped = False
        for risk, delta in ladder:
            cuts = self._cuts(ranking, risk, delta, ties)
            threshold = self._threshold(rows, ranking, cuts, cap)
            if threshold is not None:
                notes = []
                if risk is not None:
                    promises = [Promise("risk", float(risk)), *promises]
                if self.max_risk is not None and risk is not None and risk != self.max_risk:
                    notes.append(
                        f"The target of {wording.target(self.max_risk)} could not be certified. This rule "
                        f"keeps the fallback of {wording.target(risk)}."
                    )
                return Selection(self._certificate(promises, {}, notes), threshold)
            capped = capped or len(cuts) > 0
        if capped or self.max_risk is None:
            raise NotCertifiable(
                "Not certified: no threshold is both strict enough for the limit on missed cases and "
                "wide enough to be certified or to accept any row. That takes more labelled cases, or a "
                "model with fewer confident mistakes. Limits picked now are not covered on the same rows."
            )
        if not self.certifies:
            raise NotCertifiable(
                f"No threshold meets {wording.target(self.max_risk)}, even without a certificate: on these "
                f"{len(rows):,} rows, every one accepts a higher share of wrong answers."
            )
        raise shortfall.refusal(
            ranking,
            self.max_risk,
            first_delta,
            lambda risk: self._cuts(ranking, risk, first_delta, ties),
            self._headline(len(rows)),
            fewest=binomial.fewest_trials(self.max_risk, 1 - self.confidence_level),
            tied=self.tied,
        )

    def _choose_by_cell(
        self, rows: Rows, caps: dict[str, float], promises: list[Promise], rng: np.random.Generator
    ) -> Selection:
        assert rows.by
        cells = {str(name): cell for name, cell in rows.by_cell()}
        risks = _named_limits(self.max_risk, rows.cell_names, rows.by)
        tested, delta = self._share_delta({name: len(cells[name]) for name in risks}, risks)
        thresholds: dict[str, float | None] = dict.fromkeys(cells)
        to_review = {}
        for name, cell in cells.items():
            ranking, risk = Ranking(cell.scores, cell.errors), risks.get(name)
            if self.max_risk is not None and risk is None:
                to_review[name] = "no max_risk was given for it"
            elif risk is not None and name not in tested:
                to_review[name] = shortfall.cell_lack(ranking, risk, self.part_delta / (len(tested) + 1))
            else:
                # Predicting a class can never be a missed case of that class.
                cap = min(
                    (cap for true, cap in caps.items() if (rows.by, name) != ("class", true)), default=np.inf
                )
                cuts = self._cuts(ranking, risk, delta, int(rng.integers(2**63)))
                thresholds[name] = self._threshold(cell, ranking, cuts, cap)
                if thresholds[name] is not None:
                    promises = promises if risk is None else [*promises, Promise("risk", risk, name)]
                elif risk is not None and not len(cuts):
                    to_review[name] = shortfall.cell_lack(ranking, risk, delta)
                else:
                    to_review[name] = "none of its rows can be accepted within the limit on missed cases"
        if len(to_review) == len(cells):
            lacks = [f"  {listing([name])}: {lack}" for name, lack in to_review.items()]
            raise NotCertifiable(
                "\n".join(
                    [
                        f"Not certified: no {rows.by} can meet its target on its own rows.",
                        *lacks[:_LACKS_SHOWN],
                        *[f"  and {len(lacks) - _LACKS_SHOWN:,} more"] * (len(lacks) > _LACKS_SHOWN),
                        "One threshold for all rows needs far fewer labels. A goal picked from this message "
                        "is not covered on the same rows: certify it on new ones.",
                    ]
                ),
                details={"rows": len(rows), "to_review": to_review},
            )
        return Selection(self._certificate(promises, to_review, []), None, thresholds)

    def _share_delta(self, counts: dict[str, int], risks: dict[str, float]) -> tuple[set[str], float]:
        """The most cells that could each pass on an equal share, and that share. It reads counts only."""
        if not self.certifies:
            return {name for name, count in counts.items() if count}, self.part_delta
        best_first = sorted(counts, key=lambda name: counts[name] * np.log1p(-risks[name]))
        while best_first:
            weakest, delta = best_first[-1], self.part_delta / len(best_first)
            if counts[weakest] >= binomial.fewest_trials(risks[weakest], delta):
                return set(best_first), delta
            best_first.pop()
        return set(), self.part_delta

    def _cuts(self, ranking: Ranking, risk: float | None, delta: float, ties: int) -> np.ndarray:
        if risk is None:
            return ranking.cuts
        if self.method == "sgr":
            return sgr_cuts(ranking, float(risk), delta)
        if self.method == "uncertified":
            return uncertified_cuts(ranking, float(risk))
        return walk.certified_cuts(ranking, float(risk), delta, np.random.default_rng(ties), self.tied)

    def _threshold(self, rows: Rows, ranking: Ranking, cuts: np.ndarray, cap: float) -> float | None:
        """Only a certified cut will do: a threshold lowered to the cap would not be one."""
        cuts = cuts[: np.searchsorted(cuts, np.searchsorted(ranking.scores, cap), side="right")]
        if not len(cuts):
            return None
        cut = int(cuts[-1]) if self.cost is None else self.cost.cheapest(rows, cuts)
        threshold = ranking.just_after(cut) if self.method == "sgr" else ranking.middle_after(cut)
        # In a cell the cap may come from another cell's row, and so lie inside the gap.
        return threshold if threshold < cap else max(float(ranking.scores[cut - 1]), np.finfo(float).min)

    def _certificate(
        self, promises: list[Promise], to_review: dict[str, str], notes: list[str]
    ) -> Certificate:
        risks = sorted({promise.limit for promise in promises if promise.kind == "risk"})
        aim = " or ".join(map(wording.target, risks))
        aim = f"at most {aim} wrong among accepted rows" if risks else "a limit on missed cases"
        if not self.certifies:
            aim += ", a target that such a threshold misses on new rows about half the time"
            return Certificate(self.method, aim, to_review=to_review)
        if self.cost is not None:
            notes = [*notes, f"Among the certified thresholds it aims at {self.cost.aim}."]
        method = self.method if risks else "missed"
        return Certificate(
            method, aim, tuple(promises), float(self.confidence_level), to_review, tuple(notes)
        )

    def _headline(self, rows: int) -> str:
        assert self.max_risk is not None
        assert not isinstance(self.max_risk, Mapping)
        level = f" at {wording.target(self.confidence_level)} confidence"
        return (
            f"Not certified: on {wording.count(rows, 'labelled row')}, no threshold can be shown to keep "
            f"wrong answers at or under {wording.target(self.max_risk)} of accepted ones{level}"
            f"{', nor under any fallback' if self.fallback else ''}."
        )


def _named_limits(limits: Limits | None, names: list[str], what: str) -> dict[str, float]:
    if limits is None:
        return {}
    if not isinstance(limits, Mapping):
        return dict.fromkeys(names, float(limits))
    named = {class_text(name): float(limit) for name, limit in limits.items()}
    for name in named.keys() - set(names):
        raise unknown_name(what, name, names)
    return named
