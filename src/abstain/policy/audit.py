"""A saved policy on fresh labelled rows. docs/audit.md has the argument."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from abstain import wording
from abstain.decisions import Reason
from abstain.errors import warn
from abstain.goals.certificate import Promise
from abstain.metrics import binomial
from abstain.metrics.inputs import checked_confidence_level
from abstain.policy.breakdown import Breakdown, Tally
from abstain.policy.freshness import rows_seen_before, was_fitted_on
from abstain.policy.labelling import labels_look_chosen
from abstain.policy.policy import Policy
from abstain.policy.promises import (
    claim,
    counted_rows,
    fault,
    promises_to_test,
    require_policy,
    unit_mismatch,
)
from abstain.policy.splitting import one_row_a_unit
from abstain.predictions import Predictions
from abstain.predictions.checks import refuse_rows, require_labelled, require_valid, warn_of_repeated_ids

Verdict = Literal["kept", "broken", "too_few_to_tell", "same_rows", "no_promise"]

_MOST_TRIALS = 10**7
_CHECKS_DESCRIBED = 5
_MOST_SEEN = 0.05


@dataclass(frozen=True)
class Check:
    """One limit against the audited rows.

    Attributes:
        certified: False for a limit that the user named.
        cases: The rows that the limit is about; `wrong` of them count against it.
        lower: The rate is at least this, for all checks at once. Over the limit means "broken".
        upper: The rate is at most this, for this check alone. At or under the limit means "kept".
        more_labels: If undecided, roughly how many more labelled rows would decide, were the rate to stay
            as it is. None if it is too near the limit to say.
        unlabelled: Where labels were not given at random, the accepted rows without one. `upper` takes them
            for wrong.
    """

    promise: Promise
    claim: str
    certified: bool
    cases: int
    wrong: int
    lower: float
    upper: float
    verdict: Verdict
    more_labels: int | None = None
    unlabelled: int = 0

    @property
    def rate(self) -> float | None:
        return self.wrong / self.cases if self.cases else None

    def to_dict(self) -> dict[str, Any]:
        fields = vars(self).copy()
        promise = fields.pop("promise")
        return {
            "kind": promise.kind,
            "name": promise.name,
            "limit": promise.limit,
            "rate": self.rate,
        } | fields


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `abstain.audit` found.

    Attributes:
        verdict: "broken" if any limit is, "kept" if all are, else "too_few_to_tell"; "same_rows" for the rows
            that the policy was fitted on; "no_promise" if there is no limit to test.
        breakdown: Of the tested rows: the labelled ones, and with units one of each unit.
        pooled: All labelled rows, whatever their unit.
        warnings: What weakens the verdict, and classes or groups that lie far off the rest.
    """

    policy: Policy
    verdict: Verdict
    checks: tuple[Check, ...]
    confidence_level: float
    breakdown: Breakdown
    pooled: Tally
    ignored_rows: int
    per_unit: bool
    warnings: tuple[str, ...]
    source: str
    positive: object = None
    prevalence: float | None = None

    @property
    def broken(self) -> bool:
        return self.verdict == "broken"

    @property
    def rows(self) -> int:
        return self.pooled.rows

    @property
    def coverage(self) -> float:
        return self.breakdown.overall.coverage

    @property
    def risk(self) -> float:
        """NaN if no row is accepted."""
        return self.breakdown.overall.risk

    def describe(self) -> str:
        """The verdict, the figures and what the verdict means, one paragraph a line."""
        worst_first = sorted(self.checks, key=lambda check: -(check.rate or 0) / check.promise.limit)
        telling = [check for check in worst_first if check.verdict == self.verdict][:_CHECKS_DESCRIBED]
        lines = [self._headline(), self._outcome(), *map(self._finding, telling), self._meaning()]
        return "\n".join(filter(None, lines))

    def _headline(self) -> str:
        if self.verdict == "same_rows":
            return "NO VERDICT: some or all of these are the same rows that the policy was fitted on."
        if self.verdict == "no_promise":
            return "NO VERDICT: the policy is UNCERTIFIED, so it makes no promise to test."
        word = self.verdict.replace("_", " ").upper()
        noun = "promise" if all(check.certified for check in self.checks) else "limit"
        if len(self.checks) == 1:
            text = f"{word}: the {noun} that {self.checks[0].claim}."
        else:
            alike = sum(check.verdict == self.verdict for check in self.checks)
            text = f"{word}: {alike:,} of {len(self.checks):,} {noun}s."
        return text if self.policy.certified else f"{text} The policy is UNCERTIFIED; this limit is yours."

    def _outcome(self) -> str:
        now, then = self.breakdown.overall, self.policy.evidence.breakdown.overall
        rows = wording.count(now.rows, "labelled row")
        if self.per_unit:
            rows += f" (one drawn from each unit, out of {self.rows:,})"
        text = (
            f"Of {rows}, the policy accepts {wording.percent(now.coverage)} "
            f"({wording.percent(then.coverage)} when it was fitted)."
        )
        if not now.accepted:
            return text
        return (
            f"{text} {wording.percent(now.risk, 2)} of accepted predictions are wrong, against "
            f"{wording.percent((now.errors or 0) / now.rows, 2)} with no rule."
        )

    def _finding(self, check: Check) -> str:
        rows, limit = counted_rows(check.promise, self.policy.by), wording.target(check.promise.limit)
        if not check.cases:
            return f"No {rows} could be tested."
        text = (
            f"{check.wrong:,} of {check.cases:,} {rows} are {fault(check.promise)} "
            f"({wording.percent(check.rate, 2)}; the limit is {limit})."
        )
        if check.verdict == "kept":
            return f"{text} The true share is at most {wording.upper_limit(check.upper)}."
        if check.verdict == "broken":
            return f"{text} The true share is at least {wording.percent(check.lower, 2)}."
        if check.verdict == "same_rows":
            return text
        if check.unlabelled:
            return f"{text} Another {check.unlabelled:,} have no label, and may be wrong."
        if check.more_labels is None:
            return f"{text} No practical number of labels like these would decide."
        more = wording.count(check.more_labels, "more unit" if self.per_unit else "more labelled row")
        return f"{text} If that share held, roughly {more} would decide."

    def _meaning(self) -> str:
        chance = wording.target(1 - self.confidence_level)
        return {
            "kept": "Kept means that these rows show the true share to be within the limit: were it over, at "
            f"most {chance} of audits would say so. It speaks only of cases like these.",
            "broken": "Broken means more wrong answers than chance explains: were every limit kept, at most "
            f"{chance} of audits would say so. Find what changed, and fit again on recent labelled rows.",
            "too_few_to_tell": "Too few to tell means that these rows show neither that the limit holds nor "
            "that it is broken. That is usual for a sound policy, whose risk lies just under its limit. To "
            "look again as labels arrive, use the monitor: repeated audits add up their chances of error.",
            "same_rows": "The threshold was chosen to look good on those rows, so they show nothing about "
            "new ones. Audit only rows that the policy has not seen.",
            "no_promise": "To judge it against a limit of your own, name one with max_risk= (--max-risk).",
        }[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. Figures are fractions; an undefined one is None."""
        breakdown = self.breakdown.to_dict(self.positive, self.prevalence)
        figures = ("coverage", "coverage_interval", "risk", "risk_interval", "error_rate")
        return {
            "verdict": self.verdict,
            "summary": self.describe(),
            "rows": self.rows,
            **{name: breakdown["overall"][name] for name in figures},
            "coverage_at_fit": self.policy.evidence.breakdown.overall.coverage,
            "certified": self.policy.certified,
            "guarantee": self.policy.guarantee(),
            "confidence_level": self.confidence_level,
            "checks": [check.to_dict() for check in self.checks],
            "tested_rows": self.breakdown.overall.rows,
            "ignored_rows": self.ignored_rows,
            "per_unit": self.per_unit,
            "pooled": self.pooled.to_dict(),
            "warnings": list(self.warnings),
            "source": self.source,
            "policy_id": self.policy.id,
            "breakdown": breakdown,
        }

    def __str__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        from abstain.report.notebook import audit_html

        return audit_html(self)

    def __repr__(self) -> str:
        return (
            f"Audit({self.verdict}: {self.rows:,} rows, coverage {wording.percent(self.coverage)}, "
            f"risk {wording.percent(self.risk, 2)})"
        )


def audit(
    policy: Policy,
    data: Predictions,
    *,
    max_risk: float | None = None,
    confidence_level: float = 0.95,
    positive: object = None,
    prevalence: float | None = None,
    seed: int = 0,
) -> Audit:
    """Test each promise of a policy on labelled rows that were drawn at random and that it has not seen.

    Args:
        max_risk: A limit of your own on the overall risk, tested as well.
        confidence_level: "Broken" is said wrongly with a chance of at most one minus this, as is "kept".
        positive: With two classes, the one that counts as positive. By default the second.
        prevalence: With two classes, also estimate the figures at this share of positives.
        seed: Draws one row of each unit, if the rows have units.
    """
    require_policy(policy)
    confidence_level = checked_confidence_level(confidence_level)
    promises = promises_to_test(policy, max_risk)
    require_valid(data)
    assessed, decisions = policy._assess(data)
    invalid = decisions.reason_codes == Reason.INVALID
    refuse_rows(assessed, invalid, f"has NaN for the score {policy.score.label!r}")
    labelled, accepted = require_labelled(assessed), decisions.accepted[assessed.labelled]
    warn_of_repeated_ids(labelled)
    unlabelled = None
    if lopsided := labels_look_chosen(assessed, decisions):
        # Drawn among the labelled rows alone, a unit's row would not be blind to the decision.
        drawn = one_row_a_unit(assessed, seed)
        breakdown = Breakdown.of(labelled, accepted, drawn[assessed.labelled])
        unlabelled = Breakdown.of(assessed, decisions.accepted, drawn & ~assessed.labelled)
    else:
        breakdown = Breakdown.of(labelled, accepted, one_row_a_unit(labelled, seed))
    breakdown.two_class(positive, prevalence)

    same_rows = was_fitted_on(policy, data)
    checks = _checks(policy, promises, breakdown, unlabelled, 1 - confidence_level)
    seen = 0 if same_rows else rows_seen_before(policy, policy.inputs.align(data))
    # Rows that the policy has seen flatter it: they cannot show a promise kept, but broken is broken.
    same_rows = same_rows or (seen > _MOST_SEEN * len(data) and _overall(checks) != "broken")
    if same_rows:
        checks = [dataclasses.replace(check, verdict="same_rows", more_labels=None) for check in checks]
    warnings = [*_caveats(policy, data, seen, same_rows=same_rows, lopsided=lopsided), *breakdown.warnings()]
    for warning in warnings:
        warn(warning)
    return Audit(
        policy=policy,
        verdict="same_rows" if same_rows else _overall(checks),
        checks=tuple(checks),
        confidence_level=confidence_level,
        breakdown=breakdown,
        pooled=(breakdown if data.units is None else Breakdown.of(labelled, accepted)).overall,
        ignored_rows=len(data) - len(labelled),
        per_unit=data.units is not None,
        warnings=tuple(warnings),
        source=data.source.name,
        positive=positive,
        prevalence=prevalence,
    )


def _overall(checks: list[Check]) -> Verdict:
    verdicts = {check.verdict for check in checks}
    worst_first: tuple[Verdict, ...] = ("broken", "too_few_to_tell", "kept")
    return next((verdict for verdict in worst_first if verdict in verdicts), "no_promise")


def _risk_cells(policy: Policy, breakdown: Breakdown) -> dict[tuple[str, str | None], Tally]:
    cells = breakdown.group if policy.by == "group" else breakdown.predicted_class
    return {("risk", None): breakdown.overall, **{("risk", cell.name): cell for cell in cells}}


def _checks(
    policy: Policy,
    promises: tuple[Promise, ...],
    breakdown: Breakdown,
    unlabelled: Breakdown | None,
    delta: float,
) -> list[Check]:
    """`unlabelled` holds the rows without a label, unless the labelled ones can stand for them."""
    counts = {key: (cell.accepted, cell.wrong) for key, cell in _risk_cells(policy, breakdown).items()}
    unknown = {} if unlabelled is None else _risk_cells(policy, unlabelled)
    if unlabelled is None:
        # Missed cases are a share of all of a class's rows, which chosen labels do not represent.
        counts |= {("missed", true.name): (true.rows, true.wrong) for true in breakdown.true_class}
    certified, checks = set(policy.certificate.promises), []
    for promise in promises:
        key = (promise.kind, promise.name)
        cases, found = counts.get(key, (0, 0))
        open_cases = unknown[key].accepted if key in unknown else 0
        wrong, each_delta = found or 0, delta / len(promises)
        lower = float(binomial.lower_bound(wrong, cases, each_delta))
        upper = float(binomial.upper_bound(wrong + open_cases, cases + open_cases, delta))
        verdict: Verdict = (
            "broken" if lower > promise.limit else "kept" if upper <= promise.limit else "too_few_to_tell"
        )
        more = None
        if verdict == "too_few_to_tell" and cases and not open_cases:
            growth = _growth_to_decide(wrong, cases, promise.limit, delta, each_delta)
            if growth is not None:
                more = math.ceil(wording.rounded_up((growth - 1) * breakdown.overall.rows, 2))
        text = claim(promise, policy.by)
        checks.append(
            Check(promise, text, promise in certified, cases, wrong, lower, upper, verdict, more, open_cases)
        )
    return checks


def _growth_to_decide(
    wrong: int, cases: int, limit: float, kept_delta: float, broken_delta: float
) -> float | None:
    """By what factor the cases must grow, at the same rate, for one bound to pass the limit."""
    trials = np.ceil(np.geomspace(cases + 1, max(_MOST_TRIALS, 2 * cases), 400))
    events = trials * wrong / cases
    if wrong < limit * cases:
        decided = binomial.cdf(events, trials, limit) <= kept_delta
    else:
        decided = binomial.cdf(trials - events, trials, 1 - limit) < broken_delta
    return float(trials[decided.argmax()]) / cases if decided.any() else None


def _caveats(
    policy: Policy, data: Predictions, seen: int, *, same_rows: bool, lopsided: bool
) -> Iterator[str]:
    if seen:
        yield (
            f"About {seen:,} of these {len(data):,} rows are the same rows that the policy was fitted or "
            "tuned on, which flatter it. Audit on new rows alone."
        )
    elif same_rows:
        yield "These are the same rows that the policy was fitted on, so they cannot test it."
    if lopsided:
        yield (
            "The labelled rows are no random sample: whether a row has a label depends on its decision, "
            "score or predicted class. So the figures shown are of those rows only, and missed cases cannot "
            "be tested. A limit is kept only if it holds with every unlabelled accepted row taken for wrong."
        )
    if mismatch := unit_mismatch(policy, data):
        yield mismatch
