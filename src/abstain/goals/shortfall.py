"""What rows that failed a target could certify, and how many more it needs. Estimates, never promises."""

import math
from collections.abc import Callable

import numpy as np

from abstain import wording
from abstain.errors import NotCertifiable
from abstain.goals import walk
from abstain.goals.ranking import Ranking
from abstain.metrics import binomial

_MOST_GROWTH = 1000
_GROWTH = 1.15
_BOUNDS_TRIED = 2000


def rows_needed(ranking: Ranking, risk: float, delta: float, tied: float = 0.0) -> int | None:
    """Roughly how many rows like these would let the walk pass at a start; None if they show no way."""
    have, fewest = len(ranking), binomial.fewest_trials(risk, delta)
    # A short run of right answers means little: take enough rows to expect an error, or a third of all.
    telling = math.ceil(min(have / 3, 1 / risk))
    size = max(have * _GROWTH, fewest)
    while size < _MOST_GROWTH * max(have, fewest):
        rows = math.ceil(size)
        for rank, level in walk.starts(rows, risk, delta, tied):
            cut = int(ranking.cut_through(min(have, max(telling, math.ceil(rank / rows * have)))))
            rate = max(int(ranking.wrong(cut)) / cut, min(0.5 / cut, risk / 3))
            if rate < risk and binomial.cdf(math.floor(rate * rank), rank, risk) <= level:
                return rows
        size *= _GROWTH
    return None


def is_hopeless(ranking: Ranking, risk: float) -> bool:
    """Whether the rows show, beyond chance, that the risk is over the target wherever the walk starts."""
    cuts = ranking.cut_through(np.ceil([place * len(ranking) for place, _ in walk.STARTS]).astype(np.intp))
    return bool((binomial.lower_bound(ranking.wrong(cuts), cuts, 0.05) > risk).all())


def lowest_target(cuts_at: Callable[[float], np.ndarray], failed: float) -> tuple[float, int] | None:
    """The lowest target, to three figures, that gives a cut, with the widest cut. None if none does."""
    low, high = failed, 0.999
    if low >= high or not len(cuts_at(high)):
        return None
    while high > low * 1.001:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if len(cuts_at(middle)) else (middle, high)
    rounded = wording.rounded_up(high, 3)
    target = rounded if rounded < 1 and len(cuts_at(rounded)) else high
    return target, int(cuts_at(target)[-1])


def tightest_bound(ranking: Ranking, delta: float) -> float:
    """The lowest Clopper-Pearson limit at any one cut, with no price paid for choosing it."""
    cuts = ranking.cuts
    if len(cuts) > _BOUNDS_TRIED:
        cuts = cuts[np.unique(np.geomspace(1, len(cuts), _BOUNDS_TRIED).round().astype(np.intp) - 1)]
    return float(binomial.upper_bound(ranking.wrong(cuts), cuts, delta).min(initial=1.0))


def _roughly(number: int) -> int:
    return int(wording.rounded_up(number, 2))


def cell_lack(ranking: Ranking, risk: float, delta: float) -> str:
    """What one class or group lacks, to follow its name."""
    fewest, rows = binomial.fewest_trials(risk, delta), wording.count(len(ranking), "row")
    if len(ranking) < fewest:
        return f"it has {rows}, and {wording.target(risk)} needs at least {fewest:,} even if none is wrong"
    needed = rows_needed(ranking, risk, delta)
    if needed is None and is_hopeless(ranking, risk):
        return f"even the surest of its {rows} are wrong too often for {wording.target(risk)}"
    if needed is None:
        return f"its {rows} are too few to tell whether more would reach {wording.target(risk)}"
    return f"it has {rows}, and {wording.target(risk)} needs roughly {_roughly(needed):,}"


def refusal(
    ranking: Ranking,
    risk: float,
    delta: float,
    cuts_at: Callable[[float], np.ndarray],
    headline: str,
    *,
    fewest: int,
    tied: float,
) -> NotCertifiable:
    """The answer to a target that gave no cut. `cuts_at` runs the same method for another target."""
    have, goal = len(ranking), wording.target(risk)
    lowest, bound = lowest_target(cuts_at, risk), tightest_bound(ranking, delta)
    needed = rows_needed(ranking, risk, delta, tied)
    hopeless = needed is None and is_hopeless(ranking, risk)
    more = None if needed is None else _roughly(needed - have)
    lines = [headline]
    if lowest is None:
        lines.append("These rows could certify no target at all: check that labels and predictions match.")
    else:
        lines.append(
            f"The lowest risk that these rows could certify is about {wording.upper_limit(lowest[0])}, "
            f"accepting {wording.percent(lowest[1] / have, 0)} of them. The best single threshold, even "
            f"with no allowance for choosing it, has a bound of {wording.upper_limit(bound, 4)}."
        )
    if more is not None:
        lines.append(f"{goal} needs roughly {more:,} more labelled rows like these.")
    elif hopeless:
        cause, cure = "even the surest predictions", "a better model or a better score"
        if tied:
            cause, cure = "the predictions that the floor must accept", "a lower floor or a better model"
        lines.append(
            f"No number of labels will do if new rows are like these: {cause} are wrong too often for "
            f"{goal}. That takes {cure}."
        )
    else:
        lines.append(
            f"It may be that no number of labels will do: these rows show no threshold with room to spare "
            f"under {goal}, but are too few to rule one out. It would take at least as many again to tell."
        )
    if have < 2 * fewest:
        lines.append(
            f"No method can certify {goal} with fewer than {fewest:,} accepted rows, even if none is wrong."
        )
    lines.append(
        "A target picked from this message is not covered on the same rows: certify it on new ones. To "
        "have something to fall back on, name looser targets beforehand with fallback= (--fallback)."
    )
    details = {
        "max_risk": risk,
        "rows": have,
        "coverage_at_lowest_risk": None if lowest is None else lowest[1] / have,
        "tightest_bound": bound,
        "fewest_rows": fewest,
        "hopeless": hopeless,
    }
    return NotCertifiable("\n".join(lines), None if lowest is None else lowest[0], more, details)
