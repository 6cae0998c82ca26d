"""What a claim is, and what the tests of all three papers share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from abstain.study import Results
from abstain.study.measures import Estimate
from abstain.study.presentation.tables import number
from abstain.study.results import FAILED, NOT_RUN, paired
from studies.verdicts import Part, verdict

Studies = Mapping[str, Results]
Finding = tuple[str, list[Part]]
"""Our figure to set beside the paper's, and the comparisons that give the verdict."""

_TESTED_SHARE = {"gini-saved": 0.72, "degre-saved": 0.5}


@dataclass(frozen=True)
class Claim:
    number: str
    says: str
    published: str
    studies: tuple[str, ...]
    test: Callable[[Studies], Finding]

    def absent(self, studies: Studies) -> int:
        """How many results of its studies failed or were not run."""
        return sum(studies[name].table["metric"].is_in([FAILED, NOT_RUN]).sum() for name in self.studies)

    def verdict(self, studies: Studies) -> str:
        return verdict(self.test(studies)[1], complete=not self.absent(studies))


class Claims(list[Claim]):
    def add(self, number: str, says: str, published: str, *studies: str) -> Callable:
        return lambda test: self.append(Claim(number, says, published, studies, test))


def models(studies: Studies, *names: str) -> Iterator[Results]:
    return (own for name in names for _, own in studies[name].by_model())


def seedwise(study: str, first: dict[int, float], second: dict[int, float]) -> Estimate:
    """Paired over seeds. Where seeds only redraw the rows of a file, with Nadeau and Bengio's correction."""
    plain, share = paired(first, second), _TESTED_SHARE.get(study, 0.0)
    margin = (plain.high - plain.value) * math.sqrt(1 + len(first) * share / (1 - share))
    return Estimate(plain.value, plain.value - margin, plain.value + margin)


def span(values: Iterable[float], scale: float = 100, digits: int = 2) -> str:
    """From the lowest to the highest."""
    known = sorted(value for value in values if not math.isnan(value)) or [math.nan]
    return " to ".join(dict.fromkeys(number(known[end], scale, digits) for end in (0, -1)))


def by_data(results: Iterable[Results], text: Callable[[Results], str]) -> str:
    return "; ".join(f"{own.distinct('data')[0]}: {text(own)}" for own in results)
