"""Tables in text files."""

import collections
import contextlib
import csv
import dataclasses
import io
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnets.core import limits
from jaxnets.core.errors import SetupError
from jaxnets.data.tabular import number_cells
from jaxnets.data.tabular.cells import MISSING_VALUE, Cells, is_text, matches, may_hold
from jaxnets.data.tabular.grids import HEAD_ROWS, Row, as_table, find_header, gather
from jaxnets.data.tabular.table import Reading, Table, loose_name

#: A file longer than this is judged by its start, and parsed by Arrow on all cores if it is regular.
HEAD_BYTES = 2**20
# A guess among all encodings often mistakes one Western European letter for another.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path, reading: Reading, expected: Collection[str], as_text: Collection[str]) -> Table:
    """The columns named in `as_text` keep their spelling, even if they hold numbers."""
    encoding = reading.encoding or _encoding(path)
    try:
        with path.open(encoding=encoding, newline="") as file:
            start = file.readlines(HEAD_BYTES)
            is_long = bool(file.read(1))
            start[:1] = [line.removeprefix("\ufeff") for line in start[:1]]
            separator = _separator(start[:HEAD_ROWS], reading.separators, path.suffix.lower() != ".csv")
            head = list(itertools.islice(_rows(path, file, separator), HEAD_ROWS))
            header = find_header(path.name, head, reading, expected)
            marks: set[str] = set()
            if is_long and (regular := _read_regular(path, encoding, separator, start, head, header, as_text)):
                columns, marks = regular
                numbers = header.number + 1 + np.arange(len(columns[0]))
            else:
                rows = (row for row in _rows(path, file, separator) if row.number > header.number)
                skipped = reading.skipped
                columns, numbers = gather(path.name, (row for row in rows if row.number not in skipped), header)
    except UnicodeError, LookupError:
        raise _encoding_error(path, encoding) from None
    table = as_table(path.name, head, header, columns, numbers, reading)
    notes = ["Read as Windows-1252; if letters look wrong, set encoding."] * (encoding == "cp1252" != reading.encoding)
    return dataclasses.replace(table, notes=(*notes, *table.notes), separator=separator, marks_read=frozenset(marks))


def _encoding(path: Path) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        start = file.read(HEAD_BYTES)
    if len(start) == HEAD_BYTES:
        # An even length at a line's end splits no character.
        end = max(start.rfind(b"\n"), start.rfind(b"\r"))
        start = start[: end + end % 2]
    fitting = charset_normalizer.from_bytes(start, cp_isolation=_ENCODINGS, threshold=np.inf)
    if not fitting:
        raise _encoding_error(path, "UTF-8, UTF-16 or Windows-1252")
    return min((match.encoding for match in fitting), key=_ENCODINGS.index)


def _encoding_error(path: Path, encoding: str) -> SetupError:
    return SetupError(f"{path.name} is not text in {encoding}; save it as UTF-8, or set encoding, such as cp1252")


def _split(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: Sequence[str], candidates: Sequence[str], may_be_spaces: bool) -> str:
    """The one that gives the most rows of one width. `csv.Sniffer` is misled by titles and decimal commas."""

    def agreement(separator: str) -> float:
        widths: collections.Counter[int] = collections.Counter()
        with contextlib.suppress(csv.Error):
            widths.update(len(row) for row in _split(lines, separator, strict=False) if "".join(row).strip())
        rows = max((count for width, count in widths.items() if width > 1), default=0)
        return rows if rows > widths[1] or separator != " " else 0

    tried = [one for one in candidates if one != " " or may_be_spaces or len(candidates) == 1]
    scores = {separator: agreement(separator) for separator in tried}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] or len(tried) == 1 else ","


def _rows(path: Path, file: io.TextIOBase, separator: str) -> Iterator[Row]:
    file.seek(0)
    lines = itertools.chain([file.readline().removeprefix("\ufeff")], iter(file.readline, ""))
    number = 0
    try:
        # Strictly, as a stray quote would otherwise swallow the rows after it.
        for number, cells in enumerate(_split(lines, separator, strict=True), 1):
            limits.require_width(path.name, len(cells))
            yield Row(number, [] if number == 1 and "".join(cells).lower().rstrip(";,|\t") == "sep=" else cells)
    except csv.Error as error:
        raise SetupError(
            f'row {number + 1} of {path.name} has a stray quote or is not text ({error}); write a " inside quotes as ""'
        ) from None


def _read_regular(
    path: Path,
    encoding: str,
    separator: str,
    start: Sequence[str],
    head: Sequence[Row],
    header: Row,
    as_text: Collection[str],
) -> tuple[list[Cells], set[str]] | None:
    """The columns and the decimal mark that was used, or None for a file that needs reading row by row."""
    import pyarrow.csv

    has_breaks = any("\n" in cell or "\r" in cell for row in head for cell in row.cells)
    if separator == " " or has_breaks or any(f'{separator} "' in line for line in start[:HEAD_ROWS]):
        return None
    names = [str(index) for index in range(len(header.cells))]
    body = [row.cells for row in head if row.number > header.number and len(row.cells) == len(names)]
    mark, fractional = _fractional_columns(body)
    spelt = set(map(loose_name, as_text))
    # Fractions are parsed as they are read, as their text takes three times the memory.
    fractional = [index for index in fractional if loose_name(header.cells[index]) not in spelt]
    for typed in (fractional, []) if fractional else ([],):
        types = dict.fromkeys(names, pa.string()) | {names[index]: pa.float64() for index in typed}
        try:
            table = pyarrow.csv.read_csv(
                path,
                pyarrow.csv.ReadOptions(
                    column_names=names, skip_rows=header.number, encoding=encoding, block_size=2**22
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types, null_values=MISSING_VALUE, decimal_point=number_cells.MARKS[mark][0]
                ),
            )
        except pa.ArrowInvalid:
            continue
        columns = table.columns
        del table
        # A line break in a cell may be a stray quote's doing, which Arrow lets pass.
        if any(is_text(cells) and may_hold(cells, "\n\r") for cells in columns):
            return None
        for index, cells in enumerate(columns):
            # In one piece, numbers need no copy later. Column by column, they need little room now.
            columns[index] = _without_empties(cells) if is_text(cells) else cells.combine_chunks()
        return columns, {mark} if typed else set()
    return None


def _fractional_columns(body: Sequence[Sequence[str]]) -> tuple[str, list[int]]:
    """The usual decimal mark, and the columns that show it beyond doubt."""
    found: dict[str, list[int]] = {mark: [] for mark in number_cells.MARKS}
    for index, cells in enumerate(zip(*body, strict=True)):
        texts = pa.array([cell.strip() for cell in cells if cell not in MISSING_VALUE], pa.string())
        for mark, (decimal, _) in number_cells.MARKS.items():
            are_plain = matches(texts, rf"[-+]?\d*[{decimal}]?\d+([eE][-+]?\d+)?").all()
            if are_plain and matches(texts, rf"[-+]?(0?[{decimal}]\d+|\d+[{decimal}](\d\d?|\d{{4,}}))([eE].*)?").any():
                found[mark].append(index)
    return max(found.items(), key=lambda item: len(item[1]))


def _without_empties(cells: Cells) -> Cells:
    is_empty = pc.equal(cells, "")
    return pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells
