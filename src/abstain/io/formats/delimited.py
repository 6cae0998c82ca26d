"""CSV, TSV and np.savetxt text. Polars parses tidy blocks; any other block goes through the csv module."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import polars as pl

from abstain.errors import InputError
from abstain.io.cells import decimal_mark, is_number
from abstain.io.formats import grid
from abstain.io.formats.table import Request, Table
from abstain.io.formats.text import Text
from abstain.io.limits import MAX_ROW_BYTES
from abstain.io.names import is_positional, positional_name
from abstain.wording import count

_DESCRIPTIONS = {",": "CSV", "\t": "tab-separated text", ";": "CSV with semicolons", " ": "plain text"}
_SNIFFED_CELLS = 20_000
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*\n', re.IGNORECASE)
_END = "\ufffe"


def read_delimited(text: Text, request: Request) -> Table:
    name, options = text.file.name, request.options
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    blocks = request.cleanup.enter_context(closing(text.blocks(quoted=True)))
    start = b""
    for block in blocks:
        start += block
        if start.count(b"\n") > (options.skip_lines or 0) + 20 or len(start) > MAX_ROW_BYTES:
            break
    stream = io.BytesIO(start)
    skipped = sum(1 for _ in itertools.islice(stream, options.skip_lines or 0))
    lines = [line.decode() for line in itertools.islice(stream, _lines_to_sniff(start))]
    delimiter = options.delimiter
    if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])) and declared[1].isascii():
        delimiter, lines, skipped = delimiter or declared[1], lines[1:], skipped + 1
    delimiter = delimiter or _delimiter(lines, options.decimal)
    ends, rows = _rows(lines, delimiter, name)
    found = grid.locate(rows, name, request)
    skipped += ends[found.first_row - 1] if found.first_row else 0
    body = rows[found.first_row :]
    decimal = options.decimal or decimal_mark(cell for row in body for cell in row)
    untidy = re.search(f'{re.escape(delimiter)} +"|" +[{re.escape(delimiter)}\n]', "".join(lines))
    parser = _Parser(name, _columns(found, body), found.header, delimiter, decimal, not untidy, skipped)
    stream.seek(0)
    data = start[sum(map(len, itertools.islice(stream, skipped))) :]
    notes = [
        *(["no header"] if found.header is None else []),
        *(["decimal commas"] if decimal == "," else []),
        *found.notes,
    ]
    following = next(blocks, None)
    head = parser.frame(data, (), notes if following is None else None)
    notes += [f"encoding {text.encoding}"] if text.encoding else []

    def rest(numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        block = following
        while block is not None:
            after = next(blocks, None)
            yield parser.frame(block, numeric, notes if after is None else None)
            block = after

    description = _DESCRIPTIONS.get(delimiter, f"text separated by {delimiter!r}")
    return Table(
        name, description, head, rest, found.header is not None, decimal, notes, repeated=found.repeated
    )


def _lines_to_sniff(start: bytes) -> int:
    """Fewer lines of a wide table."""
    line = len(start) / max(start.count(b"\n"), 1)
    return max(20, min(grid.GRID_ROWS, int(10 * _SNIFFED_CELLS / max(line, 1))))


def _columns(found: grid.Grid, body: list[list[str]]) -> list[str]:
    """A header one cell short leaves out R's row names, or the empty cell after a closing separator."""
    width = grid.usual_width(body)
    if width != len(found.columns) + 1:
        return found.columns
    if any(row[-1] for row in body if len(row) == width):
        firsts = [row[0] for row in body if len(row) == width]
        if len(set(firsts)) < len(firsts) or any(is_number(cell) and "." in cell for cell in firsts):
            return found.columns
        return ["row names", *found.columns]
    return [*found.columns, positional_name(width - 1)]


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(lines: list[str], delimiter: str, name: str) -> tuple[list[int], list[list[str]]]:
    """The line on which each row ends, and its stripped cells."""
    reader = _reader(lines, delimiter)
    try:
        numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"Cannot read line {reader.line_num:,} of {name}: {error}.") from error
    return [end for end, _ in numbered], [row for _, row in numbered]


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """The one that cuts the rows evenly into the most numbers. Spaces must leave little else."""
    merits, headed = {}, {}
    for delimiter in "\t;|, ":
        if not any(delimiter in line.strip(" ") for line in lines):
            continue
        rows = [row for row in _rows(lines, delimiter, "the file")[1] if any(row) and not grid.is_remark(row)]
        width = grid.usual_width(rows)
        later = rows[len(rows) // 3 :]
        even = [row for row in later if len(row) == width]
        if width > 1 and 2 * len(even) > len(later):
            headed[delimiter] = any(
                len(row) == width and not any(map(grid.is_value, row)) for row in rows[:20]
            )
            cells = [cell for row in even for cell in row if cell]
            merits[delimiter] = sum(map(grid.is_value, cells)) / len(cells) * len(even) / len(later)
    lone = [line.strip() for line in lines if line.strip()]
    one_number = all(re.fullmatch(r"-?\d+(,\d+(e-?\d+)?)?%?", line) for line in lone[1:])
    if lone[1:] and one_number and (decimal == "," or ("," not in lone[0] and not is_number(lone[0]))):
        # One column with decimal commas, under a header or by the user's word.
        return ";"
    if any(headed.get(delimiter) for delimiter in "\t;|,"):
        # A delimiter that the header lacks lies inside the cells.
        merits = {delimiter: merit for delimiter, merit in merits.items() if headed[delimiter]}
    spaced = merits.pop(" ", 0)
    if spaced > 0.999 > max(merits.values(), default=0) or (spaced and not any(merits.values())):
        return " "
    for rare in "\t;|":
        # Decimal commas cut into numbers too, so a rarer delimiter that gives any is the true one.
        if merits.get(rare, 0) > 0 and merits[rare] >= merits.get(",", 0) / 2:
            return rare
    return max(merits, key=lambda delimiter: merits[delimiter], default=",")


@dataclass
class _Parser:
    name: str
    columns: list[str]
    header: grid.Row | None
    delimiter: str
    decimal: str
    tidy: bool
    lines_read: int

    def frame(self, block: bytes, numeric: Collection[str], last_notes: list[str] | None) -> pl.DataFrame:
        """A block as text, but for the `numeric` columns where they are plain. Empty lines are dropped."""
        if last_notes is not None:
            block = block.rstrip(b"\n") + b"\n"
        frame = None
        if self.tidy and block and not block.isspace():
            plain = numeric and (self.decimal == "." or b"." not in block)
            frame = self._by_polars(block, numeric) if plain else None
            frame = self._by_polars(block, ()) if frame is None else frame
        by_csv = frame is None
        if frame is None:
            frame = self._by_csv_module(block)
        self.lines_read += block.count(b"\n") if by_csv or b'"' in block else len(frame)
        frame = self._without_headers(frame)
        return frame if last_notes is None else grid.without_total(frame, last_notes)

    def _by_polars(self, block: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """None unless every row has every cell."""
        if block.startswith((b"x", b"(", b"\x1f")):
            # Polars would take some of these for the mark of a compressed file.
            block, skip = b"\n" + block, 1
        else:
            skip = 0
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                skip_lines=skip,
                separator=self.delimiter,
                schema={name: pl.Float64 if name in numeric else pl.String for name in self.columns},
                decimal_comma=self.decimal == ",",
            )
        except pl.exceptions.PolarsError:
            return None
        if len(self.columns) == 1 or self.delimiter == " ":
            odd = any(frame.null_count().row(0)) or b"#" in block or b"`" in block
            return None if odd else frame
        if frame.to_series(-1).has_nulls():
            cuts = block.count(self.delimiter.encode())
            if cuts != len(frame) * (len(self.columns) - 1) or b'"' in block:
                return None
        return None if b'"' in block and block.count(b'"') % 2 else frame

    def _by_csv_module(self, block: bytes) -> pl.DataFrame:
        width = len(self.columns)
        needed = width
        while self.header is not None and needed > 1 and is_positional(self.columns[needed - 1]):
            needed -= 1
        reader = _reader(itertools.chain(io.StringIO(block.decode(), newline="\n"), [_END]), self.delimiter)
        rows: list[list[str]] = []
        line = 0
        try:
            for row in reader:
                start, line = line + 1, reader.line_num
                if row == [_END]:
                    break
                if row and row[-1].rstrip().endswith(_END):
                    raise self._fault(start, "opens a quote that is never closed")
                if len(row) == width and not (width == 1 and grid.is_remark(row)):
                    rows.append(row)
                elif not "".join(row).strip():
                    # In one column, an empty line is an empty cell.
                    rows += [[""]] if width == 1 else []
                elif grid.is_remark(row):
                    continue
                elif needed <= len(row) and not "".join(row[width:]).strip():
                    rows.append((row + [""] * width)[:width])
                else:
                    raise self._fault(start, f"has {count(len(row), 'cell')}, but the table has {width:,}")
        except csv.Error as error:
            raise self._fault(reader.line_num, f"cannot be parsed ({error})") from error
        cells = zip(*rows, strict=True) if rows else [()] * width
        return pl.DataFrame(
            [
                pl.Series(name, [cell or None for cell in column], pl.String)
                for name, column in zip(self.columns, cells, strict=True)
            ]
        )

    def _without_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Files that were joined with cat repeat their header. One with words never parses as floats."""
        header = self.header
        if header is None or len(header) != frame.width or any(dtype != pl.String for dtype in frame.dtypes):
            return frame
        if all(is_number(cell) for cell in header):
            return frame
        repeats = frame.to_series(-1).str.strip_chars().fill_null("") == header[-1]
        for position, cell in enumerate(header[:-1]):
            if not repeats.any():
                return frame
            repeats &= frame.to_series(position).str.strip_chars(" \ufeff").fill_null("") == cell
        return frame.filter(~repeats)

    def _fault(self, line: int, fault: str) -> InputError:
        return InputError(
            f"Line {self.lines_read + line:,} of {self.name} {fault}. Is the file cut short, or a cell with "
            f"{self.delimiter!r} in it not quoted? Mend the line, or check --delimiter and --skip-lines."
        )
