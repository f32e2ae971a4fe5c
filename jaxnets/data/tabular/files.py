"""Tables in files of any format."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxnets.core import limits
from jaxnets.core.errors import SetupError
from jaxnets.data.tabular.parquet import read_parquet
from jaxnets.data.tabular.sheets import read_sheet
from jaxnets.data.tabular.table import Reading, Table, match_names
from jaxnets.data.tabular.text import read_text
from jaxnets.data.tabular.values import Dates, Quantities, read_values

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


def is_table(path: Any) -> bool:
    """Whether this is a path with a table's extension."""
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in (*_TEXT, *_SHEETS, *_PARQUET)


def read_table(path: str | os.PathLike[str], **reading: Any) -> pd.DataFrame:
    """A CSV, TSV, Parquet or spreadsheet file, with `from_table`'s options for reading.

    A column that holds numbers or dates beyond doubt is parsed. Any other keeps its text.
    """
    table = open_table(path, Reading.check(**reading))
    return pd.DataFrame({name: _series(table, name) for name in table.columns})


def _series(table: Table, name: str) -> Any:
    try:
        values = read_values(table, name)
    except SetupError:
        values = None
    if isinstance(values, Dates):
        return pd.to_datetime(np.round(values.values * 86_400e6), unit="us")
    if isinstance(values, Quantities) and not values.unit and not values.are_words:
        if not values.are_whole or np.isnan(values.values).any():
            return values.values
        if (np.abs(values.values) < 2**53).all():
            return values.values.astype(np.int64)
    return table.columns[name].to_pandas()


def _applicable(source: Any, reading: Reading) -> Reading:
    """Without the options that mean nothing for this kind of source."""
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    if suffix is None or suffix in _PARQUET:
        return Reading(decimal=reading.decimal, dates=reading.dates, missing=reading.missing)
    if suffix in _SHEETS:
        return dataclasses.replace(reading, delimiter=None, encoding=None)
    return dataclasses.replace(reading, sheet=None)


def open_table(source: Any, reading: Reading, expected: Collection[str] = (), as_text: Collection[str] = ()) -> Table:
    """A file or a DataFrame. Names that are `expected` help to find the sheet and the header."""
    if unused := reading.as_flags().keys() - _applicable(source, reading).as_flags().keys():
        raise SetupError(f"{min(unused)} would be ignored for this kind of table; drop it")
    if not isinstance(source, str | os.PathLike):
        return Table.of_frame(as_frame(source), reading)
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    try:
        limits.require_ordinary(path)
        if suffix in _PARQUET:
            return read_parquet(path, reading)
        if suffix in _SHEETS:
            return read_sheet(path, reading, expected)
        return read_text(path, reading, expected, as_text)
    except OSError as error:
        cause = error.strerror or error if path.exists() else "it does not exist"
        raise SetupError(f"{path} cannot be read: {cause}; check the path") from None


def open_like(source: Any, trained: Reading, given: Reading, expected: Sequence[str], as_text: Sequence[str]) -> Table:
    """New rows are read on their own terms and those `given`. Only if that fails do training's options apply."""

    def attempt(reading: Reading) -> Table:
        return open_table(source, dataclasses.replace(reading, **given.as_flags()), expected, as_text)

    usual = Reading(dates=trained.dates, missing=trained.missing)
    # Rows were skipped by their number in another file, which may have had another decimal mark too.
    trained = _applicable(source, dataclasses.replace(trained, skip_rows=None, decimal=None))
    if trained != usual and trained.header_row != 0:
        with contextlib.suppress(SetupError):
            # Any bytes pass for Windows-1252, which must not win over training's encoding.
            table = attempt(dataclasses.replace(usual, encoding=trained.encoding and "utf-8"))
            if len(match_names(expected, table.columns)) == len(expected):
                return table
    return attempt(trained)


def as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    try:
        # Arrow's protocol covers Polars and its like.
        return pa.table(source).to_pandas() if hasattr(source, "__arrow_c_stream__") else pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise SetupError(f"this {type(source).__name__} is no table ({error}); give a DataFrame or a path") from None
