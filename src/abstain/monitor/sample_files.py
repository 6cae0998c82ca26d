"""The sample as a table to fill in, and that table back with its labels."""

import csv
from contextlib import ExitStack
from typing import Any

from abstain.errors import InputError, listing
from abstain.io import names
from abstain.io.atomic import PathLike, atomic_output
from abstain.io.formats.sources import open_table
from abstain.io.formats.table import Request
from abstain.io.options import Options
from abstain.io.recipe import Recipe
from abstain.monitor.sampling import Sample


def write_sample(sample: Sample, path: PathLike) -> None:
    """The model's answer is left out, so that it cannot sway whoever gives the label."""
    with atomic_output(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        rows = ((name, row, "") for name, row in zip(sample.ids, sample.rows.tolist(), strict=True))
        csv.writer(file).writerows([("id", "row", "label"), *rows])


def read_checked(path: PathLike) -> tuple[list[Any], list[Any]]:
    """The ids and labels of a table in any format that abstain reads."""
    with ExitStack() as cleanup:
        table = open_table(path, Request(Options(header=True), Recipe(), cleanup, outputs=False))
        columns = table.head.columns
        ranks = {name: rank for name in columns if (rank := names.id_rank(name)) is not None}
        ids = [name for name, rank in ranks.items() if rank == min(ranks.values())]
        labels = [name for name in columns if names.role(name) in ("truth", "label")]
        if len(ids) != 1 or len(labels) != 1:
            raise InputError(
                f"{path} needs one column 'id' and one column 'label', as the sample has, but its columns "
                f"are {listing(columns)}."
            )
        frames = list(table.batches())
    found = [[value for frame in frames for value in frame[name].to_list()] for name in (*ids, *labels)]
    return found[0], found[1]
