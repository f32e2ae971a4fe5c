"""Tables in spreadsheets."""

import dataclasses
import datetime
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxnets.core import limits
from jaxnets.core.errors import SetupError
from jaxnets.data.tabular.cells import MISSING_TEXT, Cells, listed
from jaxnets.data.tabular.grids import HEAD_ROWS, Row, as_table, find_header
from jaxnets.data.tabular.table import Reading, Table, loose_name, match_names, tidy_name

_Grid = Sequence[Sequence[Any]]


def read_sheet(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    import python_calamine

    limits.require_room(path.name, _unzipped_bytes(path))
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            names = _candidates(path, book.sheet_names, reading.sheet)
            grids = {name: _grid(path, book.get_sheet_by_name(name, load_merged_cells=False)) for name in names}
    except python_calamine.CalamineError as error:
        raise SetupError(f"{path.name} cannot be read as a spreadsheet ({error}); save it again") from None
    sheet = _choose(path, grids, expected)
    grid = grids[sheet]
    head = [Row(number, list(map(_text, cells))) for number, cells in enumerate(grid[:HEAD_ROWS], 1)]
    header = find_header(path.name, head, reading, expected)
    body = grid[header.number :]
    columns = [_column([row[index] for row in body]) for index in range(len(header.cells))]
    table = as_table(path.name, head, header, columns, header.number + 1 + np.arange(len(body)), reading)
    notes = [f"Read the sheet {sheet!r}, of {len(grids)}."] * (len(grids) > 1)
    return dataclasses.replace(table, notes=(*notes, *table.notes))


def _unzipped_bytes(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, ValueError, NotImplementedError:
        # An .xls is no zip, and Calamine names any damage.
        return 0


def _grid(path: Path, sheet: Any) -> _Grid:
    rows, columns = (last + 1 for last in sheet.end or (0, 0))
    remedy = "delete any stray cell far from the table, or save it as CSV"
    limits.require(rows * columns, limits.MOST_SHEET_CELLS, "cells", remedy, source=path.name)
    return sheet.to_python(skip_empty_area=False)


def _candidates(path: Path, names: Sequence[str], sheet: str | None) -> Sequence[str]:
    if sheet is None:
        return names
    tidy = {tidy_name(name): name for name in names}
    if not (found := match_names([sheet], tidy)):
        raise SetupError(f"{path.name} has no sheet {sheet!r}; choose from {listed(names, 20)}")
    return [tidy[found[sheet]]]


def _choose(path: Path, grids: Mapping[str, _Grid], expected: Collection[str]) -> str:
    """The only sheet with cells, or else the only one with the expected names in a row."""
    keys = set(map(loose_name, expected))
    filled = [name for name, grid in grids.items() if grid] or list(grids)[:1]
    fitting = [
        name for name in filled if any(keys <= {loose_name(_text(cell)) for cell in row} for row in grids[name][:30])
    ]
    if len(fitting or filled) != 1:
        raise SetupError(f"{path.name} has several sheets ({listed(fitting or filled)}); choose one with sheet=NAME")
    return (fitting or filled)[0]


def _column(cells: Sequence[Any]) -> Cells:
    """Numbers stay numbers, so that no decimal mark is in doubt."""
    is_number = [type(cell) in (int, float) for cell in cells]
    if any(is_number) and all(number or cell in MISSING_TEXT for cell, number in zip(cells, is_number, strict=True)):
        return pa.array([float(cell) if number else None for cell, number in zip(cells, is_number, strict=True)])
    return pa.array([_text(cell) or None for cell in cells], pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell)
