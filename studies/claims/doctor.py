"""The claims of DOCTOR."""

import itertools
from collections.abc import Iterator

from abstain.study import Results
from abstain.study.measures import Estimate
from abstain.study.presentation import doctor
from abstain.study.presentation.tables import number
from studies.claims.base import Claims, Finding, Studies, by_data, models, span
from studies.verdicts import Part, above, below, falls_by

CLAIMS = Claims()
_FRR = "frr_at_95_trr"
_DOCTORS = ("doctor_alpha", "doctor_beta")


def images_and_text(studies: Studies) -> tuple[list[Results], list[Results]]:
    every = list(models(studies, "doctor-cpu"))
    images = [own for own in every if own.distinct("data") == ["CIFAR-10"]]
    return images, [own for own in every if own not in images]


@CLAIMS.add(
    "D1",
    "D_α and D_β match or beat SR, ODIN and Mahalanobis from outputs alone, on images and text",
    "AUROC / FRR (%), D_α against SR. CIFAR-10: 94.0 / 17.9 against 93.8 / 18.2; "
    "Amazon Fashion: 89.7 / 27.1 against 87.4 / 50.1",
    "doctor-cpu",
)
def _(studies: Studies) -> Finding:
    def gaps(group: list[Results], metric: str, method: str, other: str) -> list[Estimate]:
        return [own.interval(method, metric, versus=other) for own in group]

    def both(own: Results, method: str) -> str:
        return " / ".join(number(own.interval(method, metric).value, digits=1) for metric in doctor.METRICS)

    images, text = images_and_text(studies)
    # D_β and ODIN rank rows exactly as SR does, so comparing them would only pad the count.
    parts = []
    for kind, group in (("Images", images), ("Text", text)):
        auroc, frr = (gaps(group, metric, "doctor_alpha", "msp") for metric in doctor.METRICS)
        parts.append(Part(f"{kind}: D_α's AUROC less SR's, in points, margin 0.5", above(auroc, -0.005)))
        parts.append(Part(f"{kind}: the same for FRR, margin 2", below(frr, 0.02), digits=1))
    ahead = [gap for name in _DOCTORS for gap in gaps(images + text, "auroc", name, "mahalanobis")]
    parts.append(Part("D_α's and D_β's AUROC less Mahalanobis's, margin 0.5", above(ahead, -0.005), digits=1))
    ours = by_data([images[-1], *text], lambda own: f"{both(own, 'doctor_alpha')} against {both(own, 'msp')}")
    return ours.replace("CIFAR-10", f"CIFAR-10, {images[-1].distinct('model')[0]}"), parts


@CLAIMS.add(
    "D2",
    "Temperature and perturbation cut FRR by up to 4 points",
    "FRR (%) of D_α on CIFAR-10, without and with them: 17.9 and 13.9",
    "doctor-cpu",
)
def _(studies: Studies) -> Finding:
    images, _ = images_and_text(studies)

    def gaps(ending: str) -> list[Estimate]:
        grid = itertools.product(images, _DOCTORS)
        return [own.interval(f"{name}_{ending}", _FRR, versus=name) for own, name in grid]

    def pair(own: Results) -> str:
        figures = (own.interval(name, _FRR).value for name in ("doctor_alpha", "doctor_alpha_pbb"))
        return f"{own.distinct('model')[0]}: {' and '.join(number(each, digits=1) for each in figures)}"

    return "; ".join(map(pair, images)), [
        Part(
            "Change in FRR at the paper's T and ε, in points, against −4",
            falls_by(gaps("pbb"), 0.04),
            digits=1,
        ),
        Part("The same at tuned T and ε", falls_by(gaps("tuned"), 0.04), digits=1),
    ]


@CLAIMS.add(
    "D3",
    "DOCTOR stays ahead of ODIN and energy with outside samples mixed in",
    "AUROC (%) on CIFAR-10 over the three mixes of iSUN: "
    "D_α 95.4 to 95.6, ODIN 94.6 to 95.4, energy 92.4 to 93.6",
    "doctor-cpu",
)
def _(studies: Studies) -> Finding:
    def auroc(method: str, versus: str | None = None) -> Iterator[Estimate]:
        for own in models(studies, "doctor-cpu"):
            for name, mix in doctor.mixes(own):
                yield own.interval(method, "auroc", mix, name, versus=versus)

    names = {"D_α": "doctor_alpha_pbb", "ODIN": "odin_pbb", "energy": "energy"}
    spans = (f"{name} {span((e.value for e in auroc(method)), digits=1)}" for name, method in names.items())
    return f"ResNet-20, over the mixes of two outside sets: {', '.join(spans)}", [
        Part("D_α's AUROC less ODIN's, in points", above(auroc("doctor_alpha_pbb", "odin_pbb"))),
        Part("D_α's less energy's", above(auroc("doctor_alpha_pbb", "energy"))),
    ]
