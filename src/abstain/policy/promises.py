"""The limits that fresh labels are tested against, in an audit or a monitor."""

from abstain import wording
from abstain.errors import InputError, listing
from abstain.goals.certificate import By, Promise
from abstain.metrics.inputs import checked_share
from abstain.policy.policy import Policy
from abstain.predictions import Predictions


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise InputError(f"Expected a Policy first, not {type(policy).__name__}. Use Policy.load(file).")


def promises_to_test(policy: Policy, max_risk: float | None) -> tuple[Promise, ...]:
    """The certificate's promises, then the user's own limit on the overall risk if it is another one."""
    promises = policy.certificate.promises
    if max_risk is None:
        return promises
    named = Promise("risk", checked_share(max_risk, "max_risk"))
    return promises if named in promises else (*promises, named)


def counted_rows(promise: Promise, by: By | None) -> str:
    """The rows that a promise is about, as a plural noun."""
    if promise.name is None:
        return "accepted predictions"
    name = listing([promise.name])
    if promise.kind == "missed":
        return f"true cases of {name}"
    return f"accepted predictions of {name}" if by == "class" else f"accepted predictions in group {name}"


def fault(promise: Promise) -> str:
    """What those rows may not be too often."""
    return "wrong" if promise.kind == "risk" else "accepted with a wrong answer"


def claim(promise: Promise, by: By | None) -> str:
    return f"at most {wording.target(promise.limit)} of {counted_rows(promise, by)} are {fault(promise)}"


def unit_mismatch(policy: Policy, data: Predictions) -> str | None:
    """A warning if only one of the policy and the rows has units."""
    if policy.evidence.per_unit == (data.units is not None):
        return None
    if data.units is None:
        return (
            "The policy was fitted on one row a unit, but these rows name no units. If any two share a unit, "
            "the test is surer than it should be, and is about another figure. Pass units= (--units)."
        )
    return (
        "The policy was fitted without units, and is tested here on one row a unit. The two differ if units "
        "with many rows are easier or harder than the rest."
    )
