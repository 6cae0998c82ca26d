"""A limit on the share of a true class that is accepted with a wrong answer."""

import bisect

import numpy as np

from abstain import wording
from abstain.errors import NotCertifiable
from abstain.goals.base import Rows
from abstain.metrics import binomial


def missed_cap(rows: Rows, name: str, limit: float, delta: float) -> float:
    """Accepting only scores strictly below the cap keeps the limit, but for a chance of `delta`."""
    assert rows.labels is not None
    of_class = rows.labels == rows.classes.index(name)
    cases = int(of_class.sum())
    too_many = bisect.bisect(
        range(cases + 1), False, key=lambda j: bool(binomial.cdf(j, cases, limit) > delta)
    )
    if too_many == 0:
        raise _too_few_cases(name, limit, delta, cases, len(rows))
    missable = np.sort(rows.scores[of_class & rows.errors])
    return float(missable[too_many - 1]) if too_many <= len(missable) else np.inf


def _too_few_cases(name: str, limit: float, delta: float, cases: int, rows: int) -> NotCertifiable:
    needed = binomial.fewest_trials(limit, delta)
    lowest = float(binomial.upper_bound(0, cases, delta)) if cases else None
    text = (
        f"Not certified: a limit of {wording.target(limit)} on missed cases of {name!r} needs at least "
        f"{needed:,} labelled cases of that class, and there are {cases:,}."
    )
    more = None
    if lowest is not None:
        more = round((needed - cases) * rows / cases)
        text += (
            f" At this mix that is roughly {more:,} more labelled rows. The lowest limit that these rows "
            f"could certify is {wording.upper_limit(lowest)}; a limit picked from this message is not "
            "covered on the same rows."
        )
    return NotCertifiable(text, lowest, more)
