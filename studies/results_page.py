"""Makes docs/results.md's tables and figures from studies/results/. Run: python -m studies.results_page"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from abstain.study import Results
from abstain.study.presentation import degre, doctor, figures_of, tables_of
from abstain.study.presentation.tables import NONE, Table, bounded, number, series_name, spread
from abstain.study.results import FAILED, NOT_APPLICABLE, NOT_RUN, TOO_FEW_ERRORS
from studies.claims import BY_PAPER
from studies.claims.base import Studies
from studies.claims.degre import composition

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "results.md"
_BLOCK = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_SHOWN_TARGETS = ("0.50", "0.70", "0.80", "0.90", "1.00")
_SCALES = {
    "gini-cpu": "a small network, 3 epochs, 5 and 3 seeds",
    "gini-saved": "nine fully trained CIFAR networks",
    "doctor-cpu": "pretrained ResNets on 7,000 images; for D1 also two text classifiers",
    "degre-cpu": "ResNet-18 at 64 px, 2 to 6 epochs",
    "degre-saved": "four MedMNIST ensembles of four members",
}
_FIGURES = {("gini-cpu", "risk"), ("gini-cpu", "class_coverage"), ("degre-cpu", "aurc")}
_PAPER_TARGETS = (0.5, 0.8, 0.9, 1.0)
_PAPER_GINI = {
    "CIFAR-10, VGG-16": "0.31 / 0.76 / 2.12 / 5.80",
    "CIFAR-10, ResNet-34": "0.11 / 0.41 / 1.22 / 4.39",
    "CIFAR-100, VGG-16": "3.78 / 14.13 / 19.13 / 25.31",
}


def load() -> Studies:
    return {path.stem: Results.load(path) for path in sorted((FOLDER / "results").glob("*.csv"))}


def verdicts(studies: Studies) -> list[Table]:
    claims = [claim for own in BY_PAPER.values() for claim in own]
    rows = [[claim.number, claim.says, claim.verdict(studies)] for claim in claims]
    return [Table("", "Verdicts, at our scale", ["", "Claim", "Verdict"], rows, left=3)]


def claims(studies: Studies, paper: str) -> list[str]:
    blocks = []
    for claim in BY_PAPER[paper]:
        ours, parts = claim.test(studies)
        runs = (
            f"`abstain study studies/{name}.toml --data FOLDER` ({_SCALES[name]})" for name in claim.studies
        )
        lines = [
            f"### {claim.number}. {claim.says}\n",
            f"- The paper: {claim.published}.",
            f"- Ours: {ours}.",
            *(f"  - {part}" for part in parts),
            f"- Run: {'; '.join(runs)}.",
            *([f"- Failed or not run: {absent} results."] if (absent := claim.absent(studies)) else []),
            f"- Verdict: **{claim.verdict(studies)}**.",
        ]
        blocks.append("\n".join(lines))
    return blocks


def state(studies: Studies) -> list[Table]:
    rows = []
    for path in sorted(FOLDER.glob("*.toml")):
        if path.stem not in studies:
            rows.append([path.stem, "Full scale: not run. Checked by a few steps on stand-in data."])
            continue
        cells = studies[path.stem].table.drop_nulls("seed").unique(["data", "model", "method", "seed"])
        applying = cells.filter(cells["metric"] != NOT_APPLICABLE)
        done = applying.height - applying["metric"].is_in([FAILED, NOT_RUN]).sum()
        failed = (applying["metric"] == FAILED).sum()
        extent = "full" if done == applying.height else "part"
        rows.append([path.stem, f"Run in {extent}: {done} of {applying.height} results, {failed} failed."])
    return [
        Table("", "What was run; a result is a method on a model and seed", ["Study", "State"], rows, left=2)
    ]


def own_tables(study: str, results: Results, name: str) -> list[Table]:
    """Tables as the command writes them, with fewer target coverages."""
    tables = []
    for table in tables_of(study.split("-")[0], results):
        if table.name == name:
            kept = [n for n, title in enumerate(table.header) if title in _SHOWN_TARGETS or title[1:2] != "."]
            header, *rows = ([row[n] for n in kept] for row in (table.header, *table.rows))
            tables.append(replace(table, header=header, rows=rows))
    return tables


def saved_gini(studies: Studies) -> list[Table]:
    rows = [[f"The paper: {name}", "gini", risks, *[NONE] * 4] for name, risks in _PAPER_GINI.items()]
    for title, own in studies["gini-saved"].by_model():
        for method in own.methods:
            reached = (
                " / ".join(
                    number(own.values(method, metric, at).mean(), digits=digits) for at in _PAPER_TARGETS
                )
                for metric, digits in (("risk", 2), ("coverage", 1))
            )
            rows.append(
                [
                    title,
                    method,
                    *reached,
                    *(spread(own.values(method, m)) for m in ("accuracy", "aurc", "ece")),
                ]
            )
    header = [
        "Model",
        "Method",
        "Risk at 0.5 / 0.8 / 0.9 / 1.0",
        "Coverage reached",
        "Accuracy",
        "AURC",
        "ECE",
    ]
    return [Table("", "Fully trained networks (%), mean ± SD over 5 draws of the rows", header, rows, left=2)]


def matrix(
    title: str, columns: list[tuple[str, Results]], cell: Callable[[Results, str], str]
) -> list[Table]:
    """A row a method, a column a model."""
    methods = dict.fromkeys(method for _, own in columns for method in own.methods)

    def text(own: Results, method: str) -> str:
        if method not in own.methods:
            return NONE
        if not own.where(method=method, metric="rows").table.height:
            return "failed" if own.where(method=method).failures.height else "not run"
        untrained = own.where(method=method, metric=TOO_FEW_ERRORS).table.height > 0
        lacking = series_name(own, method).removeprefix(method)
        return cell(own, method) + lacking + " †" * untrained

    rows = [[method, *(text(own, method) for _, own in columns)] for method in methods]
    return [Table("", title, ["Method", *(name for name, _ in columns)], rows)] if columns else []


def headed(results: Results, name: Callable[[str, Results], str]) -> list[tuple[str, Results]]:
    columns = []
    for title, own in results.by_model():
        sizes = own.where(metric="rows")
        rows, seeds = np.mean(sizes.table["value"].to_numpy()), len(sizes.distinct("seed"))
        columns.append((f"{name(title, own)} ({rows:,.0f} rows, {seeds} seed{'s' * (seeds > 1)})", own))
    return columns


def detection(studies: Studies) -> list[Table]:
    def name(title: str, own: Results) -> str:
        return title if own.distinct("data") == ["CIFAR-10"] else own.distinct("data")[0]

    return [
        table
        for metric, heading in doctor.METRICS.items()
        for table in matrix(
            f"{heading} (%) with 95% intervals",
            headed(studies["doctor-cpu"], name),
            lambda own, method, metric=metric: bounded(own.interval(method, metric), digits=1),
        )
    ]


def ensembles(studies: Studies, study: str) -> list[Table]:
    columns = headed(studies[study], lambda _, own: own.distinct("data")[0])
    if not columns:
        return []

    def estimates(name: str, metric: str, size: float) -> list[Table]:
        title = f"{name}, {size:g} members, with 95% intervals"
        return matrix(title, columns, lambda own, method: degre.cell(own, method, metric, size))

    def others(size: float) -> list[Table]:
        def figures(own: Results, method: str) -> str:
            means = (own.values(method, metric, size).mean() for metric in ("auroc", "aupr_correct", "ece"))
            return f"{' / '.join(number(mean, digits=1) for mean in means)}; {composition(own, method, size)}"

        title = f"AUROC / AUPR / accepted rows' ECE (%); rows rejected of the three kinds; {size:g} members"
        return matrix(title, columns, figures)

    return [
        table
        for size in degre.sizes(columns[0][1])
        for table in (
            *estimates("AURC ×10⁴", "aurc", size),
            *estimates("Accepted accuracy (%)", "accepted_accuracy", size),
            *estimates("Rejection rate (%)", "rejection_rate", size),
            *others(size),
        )
    ]


def filled(page: str) -> str:
    """The page with every marked block made afresh."""
    studies = load()
    makers = {each.__name__: each for each in (verdicts, claims, state, saved_gini, detection, ensembles)}

    def block(found: re.Match[str]) -> str:
        first, *others = found[2].split()
        tables = (
            makers[first](studies, *others) if first in makers else own_tables(first, studies[first], *others)
        )
        text = (
            "\n\n".join(each if isinstance(each, str) else each.markdown() for each in tables) or "Not run."
        )
        return f"{found[1]}\n{text}\n\n{found[3]}"

    return _BLOCK.sub(block, page)


def draw() -> None:
    for study, results in load().items():
        for name, chart in figures_of(study.split("-")[0], results):
            if (study, name) in _FIGURES:
                chart.save(PAGE.parent / "images" / f"{study}-{name}.svg")


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    draw()
