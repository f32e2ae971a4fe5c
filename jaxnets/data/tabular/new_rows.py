"""Tables to predict from, with the cells that go along into the predictions."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.core.errors import SetupError
from jaxnets.core.sizes import counted
from jaxnets.data.coding import Coding
from jaxnets.data.tabular.cells import listed
from jaxnets.data.tabular.files import open_like
from jaxnets.data.tabular.roles import order_in_time, read_role
from jaxnets.data.tabular.table import Reading, Table, match_names
from jaxnets.data.tabular.values import read_values

Keys = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class NewTable:
    #: A path or a DataFrame.
    source: Any
    #: The text of each flag that the run was trained with.
    trained: Mapping[str, str]
    #: The options for reading that were given now.
    reading: Reading
    #: Names of columns, or text with commas between them.
    copy: str | Sequence[str]

    def examples(self, coding: Coding) -> tuple[Any, Keys]:
        """The inputs, and the copied columns."""
        if coding.columns is not None:
            table = coding.columns.open(self.source, self.reading, self._as_text)
            _warn_of_blank_rows(table)
            return coding.new_inputs(table), self._copied(table)
        table = self._open(coding.input_names)
        _warn_of_blank_rows(table)
        copied = self._copied(table)
        names = _found(table, coding.input_names) or [name for name in table.columns if name not in copied]
        return _numbers(table, names), copied

    def series(self) -> tuple[np.ndarray, Keys]:
        """The steps in order of time, and for each its `last_row` in the table, its time and its copied cells."""
        wanted, time = self.trained.get("columns", ""), self.trained.get("time", "")
        table = self._open([*wanted.split(","), time])
        times = _found(table, [time] if time else ())
        order, copied = _order(table, *times), self._copied(table, *times)
        names = _found(table, wanted) or [name for name in table.columns if name not in copied]
        keys = {name: cells[order] for name, cells in copied.items()}
        return _numbers(table, names)[order], keys | {"last_row": order}

    @property
    def _as_text(self) -> Sequence[str]:
        return self.copy.split(",") if isinstance(self.copy, str) else self.copy

    def _open(self, expected: Sequence[str]) -> Table:
        """For a run that has no `Columns`, so that only its flags tell how its file was read."""
        flags: dict[str, Any] = {name: self.trained.get(name) for name in vars(Reading())}
        trained = Reading.check(**flags | {"header_row": flags["header_row"] and int(flags["header_row"])})
        given = dataclasses.replace(self.reading, decimal=self.reading.decimal or trained.decimal)
        return open_like(self.source, trained, given, list(filter(None, expected)), self._as_text)

    def _copied(self, table: Table, *more: str) -> Keys:
        return {name: pd.arrays.ArrowExtensionArray(table.columns[name]) for name in (*_found(table, self.copy), *more)}


def _warn_of_blank_rows(table: Table) -> None:
    """Predictions that were pasted beside the table would slip by a row at each."""
    first, last = table.row_numbers[[0, -1]]
    if blank := last - first + 1 - len(table) - sum(first < row < last for row in table.reading.skipped):
        warnings.warn(
            f"no prediction is made for {counted(blank, 'blank row')} of {table.name}, so those below move up; "
            "use copy to tell the rows apart",
            stacklevel=2,
        )


def _split_names(text: str, known: Sequence[str]) -> list[str]:
    """Names with commas between them. A known name may hold commas itself."""
    whole = "".join(f"{re.escape(name)}|" for name in sorted(known, key=len, reverse=True))
    return re.findall(rf"({whole}[^,]+)(?:,|$)", text)


def _found(table: Table, names: str | Sequence[str]) -> list[str]:
    """The table's own spelling of each."""
    names = _split_names(names, list(table.columns)) if isinstance(names, str) else names
    found = match_names(names, table.columns)
    if lacking := [name for name in names if name not in found]:
        raise SetupError(
            f"{table.name} has no column {listed(map(repr, lacking))}; "
            f"add it, or correct the name (it has {listed(table.columns)})"
        )
    return [found[name] for name in names]


def _numbers(table: Table, names: Sequence[str]) -> np.ndarray:
    if not names:
        raise SetupError(f"{table.name} has only the copied columns; add the inputs, or copy fewer")
    return np.stack([read_role(table, "value", name, np.arange(len(table))) for name in names], 1)


def _order(table: Table, time: str | None = None) -> np.ndarray:
    if time is not None:
        return order_in_time(table, read_role(table, "time", time, np.arange(len(table))), {})
    values = {}
    for name in table.columns:
        with contextlib.suppress(SetupError):
            values[name] = read_values(table, name)
    return order_in_time(table, None, values)
