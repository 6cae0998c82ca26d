"""The claims of DEGRE."""

import math
from collections.abc import Iterator

import numpy as np

from abstain.study import Results
from abstain.study.measures import Estimate
from abstain.study.presentation import degre
from abstain.study.presentation.tables import number
from abstain.study.results import TOO_FEW_ERRORS
from studies.claims.base import Claims, Finding, Studies, by_data, models, seedwise
from studies.verdicts import Part, above, below, falls_by, relative

CLAIMS = Claims()
_STUDIES = ("degre-cpu", "degre-saved")
_BASELINES = ("baseline", "mc_dropout", "isotonic", "beta", "odin", "energy", "dynamics")
_CLAIMED_CUT = 0.68


def ensembles(studies: Studies, *names: str) -> Iterator[tuple[Results, float]]:
    """Those whose gate had errors enough to learn from in every seed. The others do not test it."""
    for own in models(studies, *names or _STUDIES):
        for size in degre.sizes(own):
            if not own.seeds("degre", TOO_FEW_ERRORS, size):
                yield own, size


def degre_less(studies: Studies, metric: str, *others: str) -> list[Estimate]:
    return [
        own.interval("degre", metric, size, versus=name)
        for own, size in ensembles(studies)
        for name in others
    ]


def areas(studies: Studies, *methods: str, first_size: int = -1, names: tuple[str, ...] = _STUDIES) -> str:
    """The first method's AURC against the others', which have the most members."""

    def text(own: Results) -> str:
        sizes = [degre.sizes(own)[first_size], *degre.sizes(own)[-1:] * len(methods[1:])]
        first, *others = (
            number(own.interval(method, "aurc", size).value, 10_000, 0)
            for method, size in zip(methods, sizes, strict=True)
        )
        return f"{first} against {' and '.join(others)}"

    return by_data(models(studies, *names), text)


@CLAIMS.add(
    "E1",
    "DEGRE cuts AURC by 68% against the ensemble's softmax, and beats every baseline",
    "AURC ×10⁴ with 5 members, DEGRE against Baseline 0. Head CT: 89 against 334; brain tumour: 2 against 3; "
    "COVID-QU-Ex: 8 against 9",
    *_STUDIES,
)
def _(studies: Studies) -> Finding:
    def overall(group: list[tuple[Results, float]]) -> Estimate:
        """The paper's figure is of all its data sets together, so this is the change in the sum."""
        gaps = [own.interval("degre", "aurc", size, versus="baseline") for own, size in group]
        total = sum(gap.value for gap in gaps)
        down, up = (math.hypot(*(getattr(gap, end) - gap.value for gap in gaps)) for end in ("low", "high"))
        base = sum(own.interval("baseline", "aurc", size).value for own, size in group)
        return relative(Estimate(total, total - down, total + up), base)

    every = list(ensembles(studies))
    changes = [overall([pair for pair in every if (pair[1] == 3) == fewer]) for fewer in (True, False)]
    gaps = degre_less(studies, "aurc", *_BASELINES)
    return f"DEGRE against Baseline 0 and plain `msp`. {areas(studies, 'degre', 'baseline', 'msp')}", [
        Part(
            "Change in the summed AURC, with 3 members and with all, in %, against −68",
            falls_by(changes, _CLAIMED_CUT),
            digits=0,
        ),
        Part("Its AURC ×10⁴ less each baseline's", below(gaps), 10_000, 0),
    ]


@CLAIMS.add(
    "E2",
    "DEGRE with 3 members beats the baseline with 5",
    "AURC ×10⁴. Head CT: 182 against 334; brain tumour: 2 against 3; COVID-QU-Ex: 18 against 9",
    "degre-cpu",
)
def _(studies: Studies) -> Finding:
    gaps = [
        own.interval("degre", "aurc", size, versus="baseline at 5")
        for own, size in ensembles(studies, "degre-cpu")
        if size == 3
    ]
    ours = areas(studies, "degre", "baseline", first_size=0, names=("degre-cpu",))
    return ours, [Part("Its AURC ×10⁴ less Baseline 0's", below(gaps), 10_000, 0)]


@CLAIMS.add(
    "E3",
    "DEGRE's rejection gate beats re-weighting, and the fixed heuristic",
    "Two ablations, each behind the gate",
    *_STUDIES,
)
def _(studies: Studies) -> Finding:
    others = {"reweighting": "re-weighting", "heuristic": "the heuristic"}
    parts = []
    for other, name in others.items():
        aurc, rejected = (degre_less(studies, each, other) for each in ("aurc", "rejection_to_halve_errors"))
        parts.append(Part(f"Its AURC ×10⁴ less that of {name}", below(aurc), 10_000, 0))
        parts.append(
            Part("The same for the share rejected to halve the errors, in points", below(rejected), digits=1)
        )
    return f"AURC ×10⁴, `degre` against those two. {areas(studies, 'degre', *others)}", parts


@CLAIMS.add(
    "E4",
    "DEGRE's rejections are spread over more kinds of case",
    "Rows rejected of each of the three kinds, with 5 members. COVID-QU-Ex: 3 / 9 / 6",
    *_STUDIES,
)
def _(studies: Studies) -> Finding:
    def evenness(own: Results, method: str, size: float) -> dict[int, float]:
        kinds = [own.seeds(method, "rejected", size, kind) for kind in degre.KINDS]
        counts = {seed: np.array([kind[seed] for kind in kinds]) for seed in kinds[0]}
        return {seed: 1 - ((each / each.sum()) ** 2).sum() for seed, each in counts.items() if each.sum()}

    gaps = [
        seedwise(study, evenness(own, "degre", size), evenness(own, "baseline", size))
        for study in _STUDIES
        for own, size in ensembles(studies, study)
    ]

    def both(own: Results) -> str:
        return " against ".join(
            composition(own, name, degre.sizes(own)[-1]) for name in ("degre", "baseline")
        )

    ours = f"DEGRE against Baseline 0. {by_data(models(studies, *_STUDIES), both)}"
    return ours, [
        Part("Chance that two rejected rows differ in kind, less Baseline 0's", above(gaps), scale=1)
    ]


def composition(own: Results, method: str, size: float) -> str:
    return " / ".join(number(own.values(method, "rejected", size, kind).mean(), 1, 1) for kind in degre.KINDS)
