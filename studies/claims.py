"""The papers' claims, and the comparisons that test each."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from abstain.study import Results
from abstain.study.measures import Estimate, over_seeds, t_factor
from abstain.study.presentation import degre, doctor, gini
from abstain.study.protocols.gini import TRAINED
from abstain.study.results import paired
from studies.verdicts import Part, above, below, relative, within

Studies = Mapping[str, Results]

MATCHED_TARGETS = (0.7, 0.9)
"""Those that a SelectiveNet was trained for."""
_TESTED_SHARE = {"gini-saved": 0.72, "degre-saved": 0.5}
_DEGRE = ("degre-cpu", "degre-saved")
_BASELINES = ("baseline", "mc_dropout", "isotonic", "beta", "odin", "energy", "dynamics")
_DEGRE_CUT = -0.68


@dataclass(frozen=True)
class Claim:
    number: str
    says: str
    published: str
    studies: tuple[str, ...]
    test: Callable[[Studies], list[Part]]


CLAIMS: list[Claim] = []


def claim(number: str, says: str, published: str, *studies: str) -> Callable:
    return lambda test: CLAIMS.append(Claim(number, says, published, studies, test))


def models(studies: Studies, *names: str) -> Iterator[Results]:
    return (own for name in names for _, own in studies[name].by_model())


def seedwise(study: str, first: dict[int, float], second: dict[int, float]) -> Estimate:
    """Paired over seeds. Where seeds only redraw the rows of a file, with Nadeau and Bengio's correction."""
    plain, share = paired(first, second), _TESTED_SHARE.get(study, 0.0)
    margin = (plain.high - plain.value) * math.sqrt(1 + len(first) * share / (1 - share))
    return Estimate(plain.value, plain.value - margin, plain.value + margin)


def trained_less_gini(studies: Studies, figure: Callable, targets: tuple = MATCHED_TARGETS) -> list[Estimate]:
    return [
        paired(figure(own, method, target), figure(own, "gini", target))
        for own, method, target in itertools.product(models(studies, "gini-cpu"), TRAINED, targets)
    ]


def less_steady(own: Results, method: str, figures: Callable[[Results, str], np.ndarray]) -> Estimate:
    """Its SD over seeds less Gini's, with a jackknife interval."""
    seeds = sorted(own.seeds(method, "accuracy").keys() & own.seeds("gini", "accuracy").keys())
    if len(seeds) < 2:
        return Estimate(math.nan)
    shared = Results(own.table.filter(own.table["seed"].is_in(seeds)))
    pair = figures(shared, method), figures(shared, "gini")

    def gap(without: list[int]) -> float:
        first, second = (gini.unsteadiness(np.delete(each, without, axis=1)) for each in pair)
        return first - second

    others = np.array([gap([seed]) for seed in range(len(seeds))])
    margin = t_factor(len(seeds)) * math.sqrt((len(seeds) - 1) * others.var())
    return Estimate(gap([]), gap([]) - margin, gap([]) + margin)


@claim(
    "G1",
    "Gini on a plain classifier matches or beats the trained selectors",
    "Risk at coverage 0.8, VGG-16, CIFAR-10: Gini 0.76%, trained selectors 0.99% to 1.53%",
    "gini-cpu",
)
def _(studies: Studies) -> list[Part]:
    gaps = trained_less_gini(studies, lambda own, method, target: own.seeds(method, "risk", target))
    return [Part("Trained selector's risk less Gini's, in points, margin 0.5", above(gaps, -0.005))]


@claim(
    "G2",
    "Trained selectors fail some classes, which change with the seed; Gini does so less",
    "Box plots of the classes' coverage and risk",
    "gini-cpu",
)
def _(studies: Studies) -> list[Part]:
    def worst(metric: str) -> list[Estimate]:
        return trained_less_gini(
            studies, lambda own, name, target: gini.worst_class(own, name, metric, target)
        )

    spreads = [
        less_steady(
            own, method, lambda each, name, at=target: gini.by_class(each, name, "class_coverage", at)
        )
        for own, method, target in itertools.product(models(studies, "gini-cpu"), TRAINED, MATCHED_TARGETS)
    ]
    return [
        Part("Lowest class coverage less Gini's, in points", below(worst("class_coverage")), digits=1),
        Part("Highest class risk", above(worst("class_risk")), digits=1),
        Part("A class's SD of coverage over seeds", above(spreads), digits=1),
    ]


@claim(
    "G3",
    "Training for rejection costs accuracy and steadiness",
    "Risk at coverage 1, VGG-16, CIFAR-10: Gini 5.80%; SelectiveNet, Deep Gamblers and SAT 5.96% to 6.28%",
    "gini-cpu",
)
def _(studies: Studies) -> list[Part]:
    pairs = [(own, name) for own in models(studies, "gini-cpu") for name in TRAINED if name != "confidnet"]
    gaps = [paired(own.seeds(name, "accuracy"), own.seeds("gini", "accuracy")) for own, name in pairs]
    spreads = [
        less_steady(*pair, lambda own, name: gini.by_class(own, name, "class_accuracy", None))
        for pair in pairs
    ]
    return [
        Part("Accuracy less the plain classifier's, in points", below(gaps)),
        Part("A class's SD of accuracy over seeds", above(spreads)),
    ]


@claim("G4", "Gini's scores are steadier over seeds than ConfidNet's", "Distributions with bands", "gini-cpu")
def _(studies: Studies) -> list[Part]:
    gaps = [less_steady(own, "confidnet", gini.distribution) for own in models(studies, "gini-cpu")]
    return [
        Part("SD over seeds of the share of rows under a score, ConfidNet less Gini, in points", above(gaps))
    ]


@claim(
    "G5",
    "A threshold set on 10% of the rows hits its target coverage",
    "Achieved coverage close to the target",
    "gini-cpu",
    "gini-saved",
)
def _(studies: Studies) -> list[Part]:
    misses = [
        over_seeds(np.mean([own.values("gini", "coverage", at) - at for at in gini.targets(own)], axis=0))
        for own in models(studies, "gini-cpu", "gini-saved")
    ]
    return [
        Part("Gini's coverage less its target, mean over targets, in points, margin 2", within(misses, 0.02))
    ]


@claim(
    "G6",
    "Temperature scaling cuts ECE but not AURC",
    "ECE lower, and AURC slightly higher, in all nine settings",
    "gini-cpu",
    "gini-saved",
)
def _(studies: Studies) -> list[Part]:
    def changes(metric: str) -> Iterator[tuple[Estimate, float]]:
        for study in ("gini-cpu", "gini-saved"):
            for own in models(studies, study):
                before = own.seeds("gini", metric)
                yield seedwise(study, own.seeds("gini_scaled", metric), before), np.mean([*before.values()])

    return [
        Part("Change in ECE, in points", below(change for change, _ in changes("ece"))),
        Part(
            "Change in AURC, in %, margin 5",
            above(itertools.starmap(relative, changes("aurc")), -0.05),
            digits=1,
        ),
    ]


@claim(
    "G7",
    "A more accurate model has the lower risk-coverage curve",
    "ResNet-18 to 152 on ImageNet; ours are ResNet-20 to 56 on CIFAR-10",
    "gini-saved",
)
def _(studies: Studies) -> list[Part]:
    family = [own for _, own in studies["gini-saved"].where(data="CIFAR-10 by depth").by_model()]
    family.sort(key=lambda own: own.values("gini", "accuracy").mean())
    gaps = [
        seedwise("gini-saved", better.seeds("gini", "aurc"), worse.seeds("gini", "aurc"))
        for worse, better in itertools.combinations(family, 2)
    ]
    return [Part("AURC of the more accurate less that of the less accurate, in points", below(gaps))]


@claim(
    "D1",
    "D_α and D_β match or beat SR, ODIN and Mahalanobis from outputs alone, on images and text",
    "AUROC / FRR, CIFAR-10: D_α 94.0 / 17.9, SR 93.8 / 18.2. Amazon Fashion: 89.7 / 27.1, 87.4 / 50.1",
    "doctor-cpu",
)
def _(studies: Studies) -> list[Part]:
    def gaps(metric: str) -> list[Estimate]:
        # The saved outputs of the ResNets have twice the test rows of the networks that were run.
        saved = [own for own in models(studies, "doctor-cpu") if own.distinct("data") != ["CIFAR-10"]]
        grid = itertools.product(saved, ("doctor_alpha", "doctor_beta"), ("msp", "mahalanobis"))
        return [own.interval(method, metric, versus=other) for own, method, other in grid]

    return [
        Part("AUROC less SR's (which is ODIN's) or Mahalanobis's, margin 0.5", above(gaps("auroc"), -0.005)),
        Part("FRR, margin 2", below(gaps("frr_at_95_trr"), 0.02), digits=1),
    ]


@claim(
    "D2",
    "Temperature and perturbation cut FRR by up to 4 points",
    "FRR of D_α on CIFAR-10: 17.9 to 13.9",
    "doctor-cpu",
)
def _(studies: Studies) -> list[Part]:
    def gaps(ending: str) -> list[Estimate]:
        grid = itertools.product(models(studies, "doctor-cpu"), ("doctor_alpha", "doctor_beta"))
        return [own.interval(f"{name}_{ending}", "frr_at_95_trr", versus=name) for own, name in grid]

    return [
        Part("Change in FRR at the paper's T and ε, in points", below(gaps("pbb")), digits=1),
        Part("At tuned T and ε", below(gaps("tuned")), digits=1),
    ]


@claim(
    "D3",
    "DOCTOR stays ahead of ODIN and energy with outside samples mixed in",
    "AUROC, CIFAR-10 with iSUN at 1/5: D_α 95.4, ODIN 94.6, energy 92.4",
    "doctor-cpu",
)
def _(studies: Studies) -> list[Part]:
    def gaps(other: str) -> Iterator[Estimate]:
        for own in models(studies, "doctor-cpu"):
            for name, mix in doctor.mixes(own):
                yield own.interval("doctor_alpha_pbb", "auroc", mix, name, versus=other)

    return [
        Part("D_α's AUROC less ODIN's", above(gaps("odin_pbb"))),
        Part("Less energy's", above(gaps("energy"))),
    ]


def ensembles(studies: Studies) -> Iterator[tuple[Results, float]]:
    return ((own, size) for own in models(studies, *_DEGRE) for size in degre.sizes(own))


def degre_less(studies: Studies, metric: str, *others: str) -> list[Estimate]:
    return [
        own.interval("degre", metric, size, versus=name)
        for own, size in ensembles(studies)
        for name in others
    ]


@claim(
    "E1",
    "DEGRE cuts AURC by 68% against the ensemble's softmax, and beats every baseline",
    "AURC ×10⁴ with 5 members, Baseline 0 to DEGRE: Head CT 334 to 89, COVID-QU-Ex 9 to 8",
    *_DEGRE,
)
def _(studies: Studies) -> list[Part]:
    bases = [own.interval("baseline", "aurc", size).value for own, size in ensembles(studies)]
    changes = map(relative, degre_less(studies, "aurc", "baseline"), bases)
    return [
        Part("Change in AURC from Baseline 0, in %, against −68", below(changes, _DEGRE_CUT), digits=0),
        Part("AURC ×10⁴ less each baseline's", below(degre_less(studies, "aurc", *_BASELINES)), 10_000, 0),
    ]


@claim(
    "E2",
    "DEGRE with 3 members beats the baseline with 5",
    "AURC ×10⁴, Head CT: 182 against 334",
    *_DEGRE,
)
def _(studies: Studies) -> list[Part]:
    gaps = [
        own.interval("degre", "aurc", 3.0, versus=f"baseline at {size:g}") for own, size in ensembles(studies)
    ]
    return [Part("AURC ×10⁴ less Baseline 0's with 5 members (MedMNIST: 4)", below(gaps), 10_000, 0)]


@claim("E3", "The rejection gate beats re-weighting, and the fixed heuristic", "Its two ablations", *_DEGRE)
def _(studies: Studies) -> list[Part]:
    others = ("reweighting", "heuristic")
    rejected = degre_less(studies, "rejection_to_halve_errors", *others)
    return [
        Part("AURC ×10⁴ less theirs", below(degre_less(studies, "aurc", *others)), 10_000, 0),
        Part("Share rejected to halve the error rate, in points", below(rejected), digits=1),
    ]


@claim(
    "E4",
    "DEGRE's rejections are spread over more kinds of case",
    "COVID-QU-Ex with 5 members: 3, 9 and 6 rows of the three kinds",
    *_DEGRE,
)
def _(studies: Studies) -> list[Part]:
    def evenness(own: Results, method: str, size: float) -> dict[int, float]:
        kinds = [own.seeds(method, "rejected", size, kind) for kind in degre.KINDS]
        counts = {seed: np.array([kind[seed] for kind in kinds]) for seed in kinds[0]}
        return {seed: 1 - ((each / each.sum()) ** 2).sum() for seed, each in counts.items() if each.sum()}

    gaps = [
        seedwise(study, evenness(own, "degre", size), evenness(own, "baseline", size))
        for study in _DEGRE
        for own in models(studies, study)
        for size in degre.sizes(own)
    ]
    return [Part("Chance that two rejected rows differ in kind, less Baseline 0's", above(gaps), scale=1)]
