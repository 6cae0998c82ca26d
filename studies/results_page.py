"""Fills the tables of docs/results.md from studies/results/. Run it as: python -m studies.results_page"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from abstain.study import Results
from abstain.study.presentation import degre, doctor, tables_of
from abstain.study.presentation.tables import NONE, Table, bounded, number, row_name, spread
from abstain.study.results import FAILED, NOT_APPLICABLE, NOT_RUN
from studies.claims import CLAIMS, Studies
from studies.verdicts import verdict

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "results.md"
_BLOCK = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_SHOWN_TARGETS = ("0.50", "0.70", "0.80", "0.90", "1.00")
_PAPER_TARGETS = (0.5, 0.8, 0.9, 1.0)
_PAPER_GINI = {
    "CIFAR-10, VGG-16": "0.31 / 0.76 / 2.12 / 5.80",
    "CIFAR-10, ResNet-34": "0.11 / 0.41 / 1.22 / 4.39",
    "CIFAR-100, VGG-16": "3.78 / 14.13 / 19.13 / 25.31",
}


def load() -> Studies:
    return {path.stem: Results.load(path) for path in sorted((FOLDER / "results").glob("*.csv"))}


def claims(studies: Studies) -> list[Table]:
    rows = []
    for claim in CLAIMS:
        parts = claim.test(studies)
        ours = " ".join(map(str, parts))
        rows.append(
            [claim.number, claim.says, claim.published, ours, ", ".join(claim.studies), verdict(parts)]
        )
    return [Table("", "The claims", ["", "Claim", "The paper", "Ours", "Study", "Verdict"], rows, left=6)]


def state(studies: Studies) -> list[Table]:
    rows = []
    for path in sorted(FOLDER.glob("*.toml")):
        if path.stem not in studies:
            rows.append([path.stem, "Full scale: not run. Checked by a few steps on stand-in data."])
            continue
        cells = studies[path.stem].table.drop_nulls("seed").unique(["data", "model", "method", "seed"])
        applying = cells.filter(cells["metric"] != NOT_APPLICABLE)
        done = applying.height - applying["metric"].is_in([FAILED, NOT_RUN]).sum()
        part = f"Run in part: {done} of {applying.height} results (a method on a model and seed)."
        rows.append([path.stem, "Run in full." if done == applying.height else part if done else "Not run."])
    absent = []
    for name, results in studies.items():
        lacking = Results(results.table.filter(results.table["metric"].is_in([FAILED, NOT_RUN])))
        absent += [
            replace(table, title=f"Absent from {name}") for table in own_tables(name, lacking, "absent")
        ]
    return [Table("", "What was run", ["Study", "State"], rows, left=2), *absent]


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
    rows = [[f"The paper: {name}", "gini", risks, NONE, NONE, NONE] for name, risks in _PAPER_GINI.items()]
    for title, own in studies["gini-saved"].by_model():
        for method in own.methods:
            risks = " / ".join(number(own.values(method, "risk", target).mean()) for target in _PAPER_TARGETS)
            rows.append(
                [title, method, risks, *(spread(own.values(method, m)) for m in ("accuracy", "aurc", "ece"))]
            )
    header = ["Model", "Method", "Risk at 0.5 / 0.8 / 0.9 / 1.0", "Accuracy", "AURC", "ECE"]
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
        return cell(own, method) + row_name(own, method).removeprefix(method) * lacks_alone(own, method)

    rows = [[method, *(text(own, method) for _, own in columns)] for method in methods]
    return [Table("", title, ["Method", *(name for name, _ in columns)], rows)] if columns else []


def lacks_alone(own: Results, method: str) -> bool:
    """Whether the method has fewer seeds than the column's heading says."""
    return len(own.where(method=method, metric="rows").distinct("seed")) < len(
        own.where(metric="rows").distinct("seed")
    )


def headed(results: Results, name: Callable[[str, Results], str]) -> list[tuple[str, Results]]:
    columns = []
    for title, own in results.by_model():
        sizes = own.where(metric="rows")
        rows, seeds = np.mean(sizes.table["value"].to_numpy()), len(sizes.distinct("seed"))
        columns.append((f"{name(title, own)} ({rows:,.0f} rows, {seeds} seed{'s' * (seeds > 1)})", own))
    return columns


def detection(studies: Studies) -> list[Table]:
    columns = headed(studies["doctor-cpu"], lambda title, _: title)
    groups = [
        [each for each in columns if (each[1].distinct("data") == ["CIFAR-10"]) == live]
        for live in (True, False)
    ]
    return [
        table
        for group, kind in zip(groups, ("networks run here", "saved outputs"), strict=True)
        for metric, name in doctor.METRICS.items()
        for table in matrix(
            f"{name} (%) with 95% intervals, {kind}",
            group,
            lambda own, method, metric=metric: bounded(own.interval(method, metric), digits=1),
        )
    ]


def ensembles(studies: Studies, study: str) -> list[Table]:
    columns = headed(studies[study], lambda _, own: own.distinct("data")[0])
    if not columns:
        return []
    fewest, most = degre.sizes(columns[0][1])

    def estimates(name: str, metric: str, size: float) -> list[Table]:
        title = f"{name}, {size:g} members, with 95% intervals"
        return matrix(title, columns, lambda own, method: degre.cell(own, method, metric, size))

    def rejected(own: Results, method: str) -> str:
        counts = (number(own.values(method, "rejected", most, kind).mean(), 1, 1) for kind in degre.KINDS)
        return f"{number(own.values(method, 'ece', most).mean(), digits=1)}; {' / '.join(counts)}"

    title = (
        f"ECE of accepted rows (%); rejected rows: failures / high disagreement / ambiguous; {most:g} members"
    )
    return [
        *estimates("AURC ×10⁴", "aurc", fewest),
        *estimates("AURC ×10⁴", "aurc", most),
        *estimates("Accepted accuracy (%)", "accepted_accuracy", most),
        *estimates("Rejection rate (%)", "rejection_rate", most),
        *matrix(title, columns, rejected),
    ]


def filled(page: str) -> str:
    """The page with every marked block made afresh."""
    studies = load()
    makers = {each.__name__: each for each in (claims, state, saved_gini, detection, ensembles)}

    def block(found: re.Match[str]) -> str:
        first, *others = found[2].split()
        tables = (
            makers[first](studies, *others) if first in makers else own_tables(first, studies[first], *others)
        )
        text = "\n\n".join(table.markdown() for table in tables) or "Not run."
        return f"{found[1]}\n{text}\n\n{found[3]}"

    return _BLOCK.sub(block, page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
