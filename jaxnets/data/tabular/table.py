"""A table as it was read: named columns of cells, whose meaning is not yet decided."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Int

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.data.tabular import date_cells, number_cells
from jaxnets.data.tabular.cells import MISSING_VALUE, Cells, Texts, is_text, listed, may_hold

_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_COLUMNS_CONSULTED = 50


@dataclasses.dataclass(frozen=True)
class Reading:
    """The options that settle what a file leaves open, as flags hold them."""

    sheet: str | None = None
    header_row: int | None = None
    skip_rows: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: str | None = None

    @classmethod
    def check(cls, **given: Any) -> Reading:
        options = {name: value for name, value in given.items() if value is not None}
        if "header_row" in options:
            options["header_row"] = checks.count("header_row", options["header_row"], least=0)
        for name in options.keys() & {"sheet", "skip_rows", "missing"}:
            options[name] = ",".join(map(str, np.atleast_1d(np.asarray(options[name], object))))
        if not re.fullmatch(r"(?i)none|\d{1,18}( *, *\d{1,18})*", options.get("skip_rows", "none")):
            raise SetupError(f"skip_rows={options['skip_rows']!r} is not allowed; give row numbers, such as 2,152")
        if re.search("[\ud800-\udfff]", options.get("missing", "")):
            raise SetupError(f"missing={options['missing']!r} is not UTF-8 text; type it again")
        spelt_out = {"decimal": {".": "point", ",": "comma"}, "delimiter": {v: k for k, v in _DELIMITERS.items()}}
        for name, known in (("decimal", number_cells.MARKS), ("delimiter", _DELIMITERS), ("dates", date_cells.ORDERS)):
            if name in options:
                options[name] = checks.choice(name, spelt_out.get(name, {}).get(options[name], options[name]), known)
        return cls(**options)

    @property
    def separators(self) -> tuple[str, ...]:
        """Those to try. Of two that fit alike, the earlier is less likely to be part of the cells."""
        return tuple(mark for name, mark in _DELIMITERS.items() if self.delimiter in (None, name))

    @property
    def skipped(self) -> frozenset[int]:
        return frozenset(map(int, re.findall(r"\d+", self.skip_rows or "")))

    @property
    def keeps_totals(self) -> bool:
        return (self.skip_rows or "").lower() == "none"

    @property
    def missing_words(self) -> tuple[str, ...]:
        return tuple(word.strip() for word in self.missing.split(",")) if self.missing else ()

    def as_flags(self) -> dict[str, Any]:
        return {name: value for name, value in dataclasses.asdict(self).items() if value is not None}


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: dict[str, Cells]
    #: What a spreadsheet calls each row, or for a DataFrame its position.
    row_numbers: Int[np.ndarray, " rows"]
    reading: Reading
    #: What the reader decided or left out.
    notes: tuple[str, ...] = ()
    #: Whether it came from rows of cells, of which some can be skipped.
    is_grid: bool = False
    #: Of a text file.
    separator: str | None = None
    #: The decimal marks of columns that were text in the file and are numbers here.
    marks_read: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.row_numbers)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, reading: Reading) -> Table:
        name = "the table"
        if not len(frame):
            raise SetupError(f"{name} has no rows; give a row for each example")
        names = header_names(name, frame.columns)
        columns = {column: _as_cells(frame.iloc[:, index]) for index, column in enumerate(names)}
        return cls(name, columns, np.arange(len(frame)), reading)

    @functools.cached_property
    def marks(self) -> frozenset[str]:
        """The decimal marks that the first rows show beyond doubt."""
        texts = [cells[:1000] for cells in self.columns.values() if is_text(cells)]
        starts = (Texts.of(cells) for cells in [cells for cells in texts if may_hold(cells, ".,")][:_COLUMNS_CONSULTED])
        present = (texts.distinct.filter(~texts.among(MISSING_VALUE, any_case=True)) for texts in starts)
        return self.marks_read | number_cells.marks_shown(present)

    def cell(self, column: str, row: Any) -> str:
        """Where a cell is and what it holds, for a message."""
        value = self.columns[column][int(row)].as_py()
        shown = "nothing" if value is None else repr(listed([str(value)]))
        return f"column {column!r} of {self.name} has {shown} in row {self.row_numbers[row]}"


def header_names(source: str, header: Iterable[Any]) -> list[str]:
    names = [tidy_name(name) or f"unnamed {position}" for position, name in enumerate(header, 1)]
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise SetupError(
            f"{source} has several columns named {listed(map(repr, repeated))}; "
            "rename them, or set header_row if that row is not the header (0 for none)"
        )
    return names


def tidy_name(name: Any) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").split())


def loose_name(name: Any) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", tidy_name(name)).casefold())


def match_names(wanted: Sequence[str], names: Iterable[str]) -> dict[str, str]:
    """The column for each wanted name that has one. Case, spaces and underscores count only to tell two apart."""
    present = set(names)
    found = {name: tidy_name(name) for name in wanted if tidy_name(name) in present}
    alike = collections.defaultdict(list)
    for name in present - set(found.values()):
        alike[loose_name(name)].append(name)
    for name in wanted:
        if name not in found and len(alike[loose_name(name)]) == 1:
            found[name] = alike.pop(loose_name(name))[0]
    return found


def _as_cells(column: pd.Series) -> Cells:
    try:
        cells = pa.array(column)
        if not pa.types.is_nested(cells.type) and not isinstance(cells.type, pa.BaseExtensionType):
            if pa.types.is_dictionary(cells.type):
                cells.dictionary.cast(pa.string())
            return cells
    except pa.ArrowException, OverflowError:
        pass
    # Mixed objects, periods and the like are judged by their text.
    return pa.array(column.astype(object).map(str, na_action="ignore").astype(object), pa.string(), from_pandas=True)
