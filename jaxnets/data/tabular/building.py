"""From a user's table to a data set."""

import dataclasses
import difflib
import os
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.data.building import from_arrays
from jaxnets.data.dataset import Dataset
from jaxnets.data.series import from_series
from jaxnets.data.splits import Rows
from jaxnets.data.tabular.cells import listed
from jaxnets.data.tabular.columns import Columns
from jaxnets.data.tabular.files import as_frame, open_table
from jaxnets.data.tabular.inputs import Inputs
from jaxnets.data.tabular.roles import order_in_time, read_role
from jaxnets.data.tabular.table import Reading, Table, match_names, tidy_name
from jaxnets.data.tabular.targets import MISSING_TARGET, TableTargets, read_targets
from jaxnets.data.tabular.values import Quantities

#: Columns by name: a list, or one text with commas.
Names = str | Sequence[Any] | None
#: The options that name one column, and what `from_arrays` calls each.
_ROLES = {"weight": "weights", "group": "groups", "time": "times"}
_READING = tuple(field.name for field in dataclasses.fields(Reading))
#: The options that only tables take.
TABLE_OPTIONS = ("target", "columns", "ignore", "categorical", "numeric", *_ROLES, "missing_target", *_READING)


def from_table(
    table: Any,
    target: Any = None,
    *,
    columns: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    numeric: Names = None,
    weight: Any = None,
    group: Any = None,
    time: Any = None,
    missing_target: str | None = None,
    task: str | None = None,
    **options: Any,
) -> Dataset:
    """A data set from a DataFrame, or from a CSV, TSV, Parquet or spreadsheet file.

    `target` names the columns to predict. The inputs are `columns`, or else all others but those in `ignore`.
    Their kinds are inferred, unless they are in `categorical` or `numeric`. `weight`, `group` and `time` each name a
    column that weighs or splits the rows. They and `target` may also be arrays, with a value for each row.

    A row with no target is an error, unless `missing_target` is "drop", or "class" to make "NA" a label.

    What a file leaves open is an error that names one of the options for reading: `sheet`, `header_row`,
    `skip_rows`, `delimiter`, `encoding`, `decimal`, `dates` and `missing`. The other `options` are those of
    `from_arrays`, or with `window` those of `from_series`.
    """
    reading = Reading.check(**{name: options.pop(name, None) for name in _READING})
    options = {name: value for name, value in options.items() if value is not None}
    task = None if task is None else checks.choice("task", task, ("classification", "regression"))
    is_file = isinstance(table, str | os.PathLike)
    table = table if is_file else as_frame(table)
    given = {"target": target, "weight": weight, "group": group, "time": time}
    arrays = {option: value for option, value in given.items() if _holds_values(option, value, table)}
    if isinstance(target, pd.Series) and not is_file and columns is None and ignore is None:
        _refuse_own_column(table, target)
    given |= {"columns": columns, "ignore": ignore, "categorical": categorical, "numeric": numeric}
    asked = {option: value for option, value in given.items() if value is not None and option not in arrays}
    spelt = [name for option in ("target", "categorical", "group") for name in _pieces(asked.get(option, ()))]
    opened = open_table(table, reading, _pieces(asked.get("target", ())), spelt)
    named = {option: _resolve(opened, option, value) for option, value in asked.items()}
    flags = {option: ",".join(names) for option, names in named.items() if names} | reading.as_flags()
    if missing_target is not None:
        flags["missing_target"] = checks.choice("missing_target", missing_target, MISSING_TARGET)
    request = _Request(opened, named, arrays, task, flags.get("missing_target", "error"))
    dataset = request.as_series(**options) if "window" in options else request.as_examples(**options)
    # Values from Python are not in the file, which could then not replay the run.
    origin = {"data": str(Path(table).expanduser().absolute())} if is_file and not arrays else {}
    return dataclasses.replace(dataset, options=origin | flags | dataset.options)


@dataclasses.dataclass(frozen=True)
class _Request:
    table: Table
    #: By option, the columns that it names, or the values that it was given instead.
    named: dict[str, list[str]]
    arrays: dict[str, Any]
    task: str | None
    missing_target: str

    def as_examples(self, **options: Any) -> Dataset:
        table, targets = self.table, self._targets()
        inputs = self._inputs(self._offered(("target", *_ROLES)))
        is_whole = len(targets.kept) == len(table)

        def encode(train: Rows) -> tuple[np.ndarray, Columns]:
            features, notes = inputs.fit(targets.kept[train])
            mark = table.reading.decimal or (min(table.marks) if len(table.marks) == 1 else None)
            fitted = Columns(
                features,
                tuple(inputs.values),
                targets.names,
                tuple(table.columns),
                table.reading,
                table.separator,
                mark,
                (*table.notes, *targets.notes, *notes),
            )
            x = fitted.stack((inputs.values[feature.column] for feature in features), len(table))
            return x if is_whole else x[targets.kept], fitted

        options |= {argument: self._role(role, targets.kept) for role, argument in _ROLES.items()}
        return from_arrays(np.zeros(len(targets.kept), bool), targets.y, task=targets.task, encode=encode, **options)

    def as_series(self, **options: Any) -> Dataset:
        """The inputs are the columns of numbers, with the past of the targets among them."""
        if unused := {"weight", "group", "categorical"} & {*self.named, *self.arrays}:
            raise SetupError(f"{min(unused)} would be ignored for a time series; drop it")
        if self.missing_target == "drop":
            raise SetupError("leaving rows out of a time series would join times that are apart; fill them in")
        table, rows = self.table, np.arange(len(self.table))
        inputs = self._inputs(self._offered(("time",)))
        order = order_in_time(table, self._role("time", rows), inputs.values)
        names = [name for name in inputs.values if "columns" in self.named or inputs.is_measured(name)]
        if not names:
            raise SetupError(f"{table.name} has no column of numbers to forecast from; add one")
        if left_out := [name for name in inputs.values if name not in names]:
            warnings.warn(f"left out of the series, as identifiers or no numbers: {listed(left_out)}", stacklevel=3)
        for note in table.notes:
            warnings.warn(note, stacklevel=3)
        x = np.stack([read_role(table, "value", name, rows) for name in names], 1)
        y, task = None, self.task
        if "target" in {*self.named, *self.arrays}:
            # Counts over time are quantities, however few their values.
            is_number = all(isinstance(inputs.values.get(name), Quantities) for name in self.named.get("target", [""]))
            targets = dataclasses.replace(self, task=task or ("regression" if is_number else None))._targets()
            y, task = np.asarray(targets.y)[order], targets.task
        dataset = from_series(x[order], y, task=task, **options)
        return dataclasses.replace(dataset, options={"columns": ",".join(names)} | dataset.options)

    def _targets(self) -> TableTargets:
        if "target" in self.arrays:
            y = self._array("target")
            names = getattr(y, "columns", [y.name] if getattr(y, "name", None) is not None else ())
            return TableTargets(tuple(map(str, names)), y, self.task, np.arange(len(self.table)))
        if not self.named.get("target"):
            raise SetupError(
                f"say which column to predict with target=NAME; {self.table.name} has {_choices(self.table)}"
            )
        return read_targets(self.table, self.named["target"], self.task, self.missing_target)

    def _role(self, role: str, kept: Rows) -> Any:
        if role in self.arrays:
            return np.asarray(self._array(role))[kept]
        if role not in self.named:
            return None
        if len(self.named[role]) != 1:
            raise SetupError(f"{role} names {len(self.named[role])} columns; give one")
        return read_role(self.table, role, self.named[role][0], kept)

    def _array(self, option: str) -> Any:
        value = self.arrays[option]
        if len(value) != len(self.table):
            raise SetupError(f"{option} has {len(value):,} values for {len(self.table):,} rows; give one for each row")
        return value

    def _offered(self, other_uses: Collection[str]) -> list[str]:
        ignored = set(self.named.get("ignore", ()))
        if "columns" not in self.named:
            taken = ignored.union(*(self.named.get(option, ()) for option in other_uses))
            return [name for name in self.table.columns if name not in taken]
        targets = self.named.get("target", ()) if "target" in other_uses else ()
        if both := [name for name in self.named["columns"] if name in targets]:
            raise SetupError(
                f"{both[0]!r} is both a target and an input, which gives the answer away; take it out of columns"
            )
        return [name for name in self.named["columns"] if name not in ignored]

    def _inputs(self, offered: Sequence[str]) -> Inputs:
        numeric, categorical = (self.named.get(option, []) for option in ("numeric", "categorical"))
        for name in (*numeric, *categorical):
            if name not in offered:
                raise SetupError(
                    f"numeric and categorical are for inputs, which {name!r} is not; for a target, set task"
                )
            if name in numeric and name in categorical:
                raise SetupError(f"{name!r} is both numeric and categorical; choose one")
        if not offered:
            raise SetupError(f"{self.table.name} has no column to predict from; add one, or set window to forecast")
        return Inputs.read(self.table, offered, numeric, categorical)


def _holds_values(option: str, value: Any, table: Any) -> bool:
    """Whether it holds a value for each row, rather than names. A list does if it is too long or unlike names."""
    if not isinstance(value, list | tuple):
        return np.ndim(value) > 0 and not (option == "target" and isinstance(value, pd.Index))
    if isinstance(table, str | os.PathLike):
        return len(value) > 1 and (option != "target" or not all(isinstance(item, str) for item in value))
    found = match_names(list(map(str, value)), map(tidy_name, table.columns))
    are_names = len(found) == len(value) < len(table.columns)
    return not are_names and (len(value) == len(table) or not all(isinstance(item, str) for item in value))


def _refuse_own_column(frame: pd.DataFrame, target: pd.Series) -> None:
    if target.name in frame.columns and target.equals(frame[target.name]):
        raise SetupError(f"the target is also an input, which gives the answer away; give target={target.name!r}")


def _pieces(names: Any) -> list[str]:
    return names.split(",") if isinstance(names, str) else list(map(str, names if np.iterable(names) else [names]))


def _resolve(table: Table, option: str, names: Any) -> list[str]:
    """The columns that are meant. In one text, a name may itself hold commas."""
    pieces, found = _pieces(names), []
    most = 1 + max(name.count(",") for name in table.columns) * isinstance(names, str)
    while pieces:
        guesses = {",".join(pieces[:count]): count for count in range(min(most, len(pieces)), 0, -1)}
        known = {guess: guess for guess in guesses if guess in table.columns} or match_names(
            list(guesses), table.columns
        )
        guess = next((guess for guess in guesses if guess in known), None)
        if guess is not None:
            found.append(known[guess])
        elif pieces[0].strip():
            lower = {name.lower(): name for name in table.columns}
            nearest = difflib.get_close_matches(pieces[0].strip().lower(), lower, n=1, cutoff=0.7)
            remedy = f"did you mean {lower[nearest[0]]!r}?" if nearest else f"choose from {_choices(table)}"
            raise SetupError(f"{option} names {pieces[0].strip()!r}, which is no column of {table.name}; {remedy}")
        pieces = pieces[guesses.get(guess or "", 1) :]
    return list(dict.fromkeys(found))


def _choices(table: Table) -> str:
    """The last column is the likeliest target, so it is always shown."""
    *first, last = table.columns
    return ", ".join(filter(None, [listed(first, 15), last]))
