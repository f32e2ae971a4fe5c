"""From rows of cells, in a text file or a sheet, to a table: finding the header, and accounting for every row."""

import collections
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnets.core.errors import SetupError
from jaxnets.core.sizes import counted
from jaxnets.data.tabular.cells import Cells, as_mask, is_text, listed
from jaxnets.data.tabular.table import Reading, Table, header_names, loose_name

#: The rows in which a header and a delimiter are sought.
HEAD_ROWS = 200
_BATCH_CELLS = 2**20
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"(?i)((grand |sub-?)?totals?|sum|mean|average|summe|gesamt|totale|totaal|合计|合計|итого):?")


class Row(NamedTuple):
    number: int
    cells: Sequence[str]

    @property
    def filled(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if cell.strip()}

    @property
    def numbers(self) -> list[str]:
        return [cell.strip() for cell in self.cells if _NUMBER.fullmatch(cell.strip())]


def find_header(source: str, head: Sequence[Row], reading: Reading, expected: Collection[str]) -> Row:
    """The row of names, or a row 0 of column numbers. `expected` holds names that are known to be in it."""
    rows = [row for row in head if row.filled and row.number not in reading.skipped]
    if not rows:
        raise SetupError(f"{source} is empty; give a header and a row for each example")
    if reading.header_row == 0:
        return Row(0, [str(position + 1) for position in range(len(rows[0].cells))])
    if reading.header_row is not None:
        for row in rows:
            if row.number == reading.header_row:
                return row
        raise SetupError(f"header_row={reading.header_row} names no filled row near the top of {source}; correct it")
    uses = collections.Counter(index for row in rows for index in row.filled)
    usual = {index for index, count in uses.items() if 2 * count >= len(rows)} or set(uses)
    # A title fills few cells. A header may leave the first blank, above row names.
    wide = [row for row in rows if 2 * len(row.filled) > len(usual) or row.filled >= usual - {min(usual)}] or rows
    keys, taken = {loose_name(name) for name in expected}, {row.number for row in head if row.filled}
    # Names may stand below a row of group names, or below details of the export and a gap.
    openers = [row for place, row in enumerate(wide[:30]) if place < 2 or row.number - 1 not in taken]
    header = max(openers, key=lambda row: len(keys & set(map(loose_name, row.cells))))
    if _is_data(header, [row for row in rows if row.number > header.number], keys):
        raise SetupError(
            f"row {header.number} of {source} looks like data, not names ({listed(header.cells, 3)}); "
            f"set header_row=0 to call the columns 1 to {len(header.cells)}, "
            f"or header_row={header.number} if it is the header, or delimiter if the cells are split wrongly"
        )
    return header


def _is_data(row: Row, below: Sequence[Row], keys: set[str]) -> bool:
    numbers = row.numbers
    if not numbers or (len(numbers) > 1 and numbers == [str(position) for position in range(len(numbers))]):
        return False
    if len(keys) > 1 and keys <= set(map(loose_name, row.cells)):
        return False
    return not any(
        loose_name(cell) in keys
        and cell.strip() not in numbers
        and all(cell not in other.cells[index : index + 1] for other in below)
        for index, cell in enumerate(row.cells)
    )


def gather(source: str, rows: Iterable[Row], header: Row) -> tuple[list[Cells], np.ndarray]:
    """The columns of text below the header, and the number of each row."""
    width, even = len(header.cells), _even(source, rows, header)
    chunks: list[list[Cells]] = [[] for _ in range(width)]
    numbers: list[int] = []
    while batch := list(itertools.islice(even, max(1, _BATCH_CELLS // width))):
        numbers += [row.number for row in batch]
        for chunk, cells in zip(chunks, zip(*(row.cells for row in batch), strict=True), strict=True):
            text = pa.array(cells, pa.string())
            chunk.append(pc.if_else(pc.equal(text, ""), None, text))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks], np.array(numbers, int)


def _even(source: str, rows: Iterable[Row], header: Row) -> Iterator[Row]:
    width, named = len(header.cells), max(header.filled) + 1
    for row in rows:
        if len(row.cells) == width:
            yield row
        elif not row.filled or (len(row.cells) >= named and max(row.filled) < width):
            yield Row(row.number, [*row.cells, *[""] * width][:width])
        else:
            raise SetupError(
                f"row {row.number} of {source} has {counted(len(row.cells), 'cell')} for {counted(width, 'column')} "
                f"({listed(row.cells, 3)}); correct the file, or leave the row out with skip_rows={row.number}"
            )


def as_table(
    source: str, head: Sequence[Row], header: Row, columns: Sequence[Cells], numbers: np.ndarray, reading: Reading
) -> Table:
    """Without blank rows, skipped rows, or columns that have neither a name nor a cell."""
    is_skipped = np.isin(numbers, list(reading.skipped))
    is_blank = ~is_skipped
    for cells in columns:
        if is_blank.any():
            is_blank &= _are_blank(cells)
    is_kept = ~(is_blank | is_skipped)
    if not is_kept.any():
        raise SetupError(f"{source} has no rows below its header; give a row for each example")
    end = len(is_kept) - int(is_kept[::-1].argmax())
    named = {
        name: cells[:end] if is_kept[:end].all() else cells.filter(is_kept)
        for name, title, cells in zip(header_names(source, header.cells), header.cells, columns, strict=True)
        if (header.number and title.strip()) or not _are_blank(cells).all()
    }
    notes = []
    if above := sum(bool(row.filled) and row.number < header.number for row in head):
        notes.append(f"The header is row {header.number}; left out {counted(above, 'row')} above it.")
    if blank := is_blank[:end].sum():
        notes.append(f"Left out {counted(blank, 'blank row')}.")
    table = Table(source, named, numbers[is_kept], reading, tuple(notes), is_grid=True)
    _refuse_summary_row(table)
    return table


def _are_blank(cells: Cells) -> np.ndarray:
    is_null = as_mask(cells.is_null())
    return is_null | as_mask(pc.utf8_is_space(cells)) if is_text(cells) else is_null


def _refuse_summary_row(table: Table) -> None:
    if len(table) < 3 or table.reading.keeps_totals:
        return
    for name, cells in table.columns.items():
        last = cells[-1].as_py()
        if isinstance(last, str) and _SUMMARY.fullmatch(last.strip()) and pc.sum(pc.equal(cells, last)).as_py() == 1:
            raise summary_row_error(table, name)


def summary_row_error(table: Table, column: str) -> SetupError:
    rows = ",".join(map(str, sorted({*table.reading.skipped, int(table.row_numbers[-1])})))
    return SetupError(
        f"{table.cell(column, -1)}, which looks like a row of totals; "
        f"delete the row or set skip_rows={rows}, or keep it with skip_rows=none"
    )
