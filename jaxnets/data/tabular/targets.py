"""The columns that are predicted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped

from jaxnets.core.errors import SetupError
from jaxnets.core.sizes import counted
from jaxnets.data.splits import Rows
from jaxnets.data.tabular.cells import listed
from jaxnets.data.tabular.grids import summary_row_error
from jaxnets.data.tabular.table import Table
from jaxnets.data.tabular.values import (
    Dates,
    Labels,
    Quantities,
    Values,
    missing_rows,
    read_labels,
    read_quantities,
    read_values,
    warn_of_slips,
)

MISSING_TARGET = ("error", "drop", "class")
#: Whole numbers are classes up to this many, or up to the second figure if they count from 0 or 1 without a gap.
_MOST_CLASSES, _MOST_NUMBERED_CLASSES = 10, 30


class TableTargets(NamedTuple):
    names: tuple[str, ...]
    y: Shaped[np.ndarray, "kept *outputs"]
    task: str | None
    #: The rows of the table that have a target.
    kept: Rows
    notes: tuple[str, ...] = ()


def read_targets(table: Table, names: Sequence[str], task: str | None, missing_target: str) -> TableTargets:
    read = [_read(table, name, task, is_alone=len(names) == 1) for name in names]
    if missing_target == "class":
        if len(names) > 1 or task == "regression":
            raise SetupError("missing_target=class needs one column of classes; use missing_target=drop")
        texts = read_labels(table, names[0]).texts
        read = [Labels(texts, texts.among([""]))]
    is_missing = np.zeros(len(table), bool)
    for name, values in zip(names, read, strict=True):
        gaps = missing_rows(values)
        if gaps.all():
            raise SetupError(f"column {name!r} of {table.name} is empty; choose another target")
        if gaps.any() and missing_target != "drop":
            raise _missing_error(table, name, values)
        is_missing |= gaps
    kept = np.flatnonzero(~is_missing)
    if not len(kept):
        raise SetupError(f"no row of {table.name} has every target; choose fewer targets")
    dropped = [f"Left out {counted(is_missing.sum(), 'row')} with no target."] * bool(is_missing.any())
    targets = _one(table, names[0], read[0], kept, task) if len(names) == 1 else _several(names, read, kept, task)
    return targets._replace(notes=(*dropped, *targets.notes))


def _missing_error(table: Table, name: str, values: Values) -> SetupError:
    gaps = missing_rows(values)
    remedy = "fill them in, or set missing_target=drop to leave them out"
    if isinstance(values, Labels) and not values.texts.among([""]).any():
        remedy += ", or missing_target=class if that is a label"
    elif table.is_grid and not gaps[1:-1].any():
        remedy += f", or skip_rows={','.join(map(str, table.row_numbers[gaps]))} for units or notes"
    where = table.cell(name, gaps.argmax())
    return SetupError(f"{where}, and no target in {counted(gaps.sum(), 'row')} in all; {remedy}")


def _read(table: Table, name: str, task: str | None, is_alone: bool) -> Values:
    if task == "regression":
        return read_quantities(table, name)
    try:
        values = read_values(table, name)
    except SetupError as error:
        if task is None or not is_alone:
            raise SetupError(_for_target(str(error), name)) from None
        return read_labels(table, name)
    if isinstance(values, Dates) and task is None:
        raise SetupError(f"the target {name!r} holds dates; give a number of days, or set task=classification")
    return values


def _for_target(message: str, name: str) -> str:
    """The remedies for an input are not those for a target."""
    return message.replace(f"numeric={name} to count all such as missing, ", "").replace(
        f"categorical={name}", "task=classification"
    )


def _one(table: Table, name: str, values: Values, kept: Rows, task: str | None) -> TableTargets:
    y, other = None, ""
    if isinstance(values, Quantities):
        y = values.values[kept]
        if task is None and values.are_whole and len(np.unique(y)) > 2:
            other = (
                " (task=regression would fit a quantity)"
                if _are_classes(y)
                else " (task=classification would make classes)"
            )
        if task == "regression" or (task is None and not (values.are_whole and _are_classes(y))):
            _refuse_total(table, name, values.values)
            unit = {"": "", "%": ", with 100% as 1"}.get(values.unit, f" in {values.unit}")
            return TableTargets((name,), y, "regression", kept, (f"Target {name}: a quantity{unit}{other}.",))
        is_plain = values.are_whole and not values.unit and not values.are_words and np.abs(y).max() < 2**53
        y = y.astype(np.int64) if is_plain else None
    if y is None:
        y = _labels(table, name, kept)
    classes = np.unique(y)
    if task is None and len(classes) > max(_MOST_NUMBERED_CLASSES, len(y) / 2):
        raise SetupError(
            f"the target {name!r} has {len(classes):,} different labels in {len(y):,} rows ({listed(classes, 3)}); "
            "choose another column, write it as plain numbers, or set task=classification"
        )
    if len(classes) < 2:
        raise SetupError(f"the target {name!r} is {classes[0].item()!r} in every row; choose a column that varies")
    note = f"Target {name}: {len(classes)} classes, {listed(map(str, classes))}{other}."
    return TableTargets((name,), y, "classification", kept, (note,))


def _labels(table: Table, name: str, kept: Rows) -> Shaped[np.ndarray, " kept"]:
    """Booleans and whole numbers come back as such, whichever format held them."""
    labels = read_labels(table, name)
    warn_of_slips(table, name, labels)
    used, codes = np.unique(labels.texts.codes[kept], return_inverse=True)
    classes = labels.texts.distinct.take(used).to_pylist()
    if set(classes) <= {"True", "False"}:
        classes = [label == "True" for label in classes]
    elif all(len(label) < 16 and label.removeprefix("-").isdecimal() and str(int(label)) == label for label in classes):
        classes = list(map(int, classes))
    return np.array(classes)[codes]


def _are_classes(y: np.ndarray) -> bool:
    classes = np.unique(y)
    are_numbered = classes[0] in (0, 1) and classes[-1] - classes[0] == len(classes) - 1
    most = _MOST_NUMBERED_CLASSES if are_numbered else _MOST_CLASSES
    return len(classes) <= 2 or len(classes) <= min(most, len(y) / 3)


def _refuse_total(table: Table, name: str, y: np.ndarray) -> None:
    others = y[:-1][~np.isnan(y[:-1])]
    is_total = np.count_nonzero(others) >= 5 and y[-1] > 2 * np.abs(others).max() and np.isclose(y[-1], others.sum())
    if is_total and table.is_grid and not table.reading.keeps_totals:
        raise summary_row_error(table, name)


def _several(names: Sequence[str], read: Sequence[Values], kept: Rows, task: str | None) -> TableTargets:
    columns = []
    for name, values in zip(names, read, strict=True):
        if not isinstance(values, Quantities):
            raise SetupError(
                f"of several targets, each must hold numbers or yes and no, but {name!r} does not; train it alone"
            )
        columns.append(values.values[kept])
    y = np.stack(columns, 1)
    are_binary = bool(np.isin(y, (0, 1)).all())
    if task == "classification" and not are_binary:
        raise SetupError("several targets can be classes only if each is yes or no; train them one at a time")
    if task == "regression" or not are_binary:
        return TableTargets(tuple(names), y, "regression", kept, (f"Targets {listed(names)}: quantities.",))
    if (y.sum(1) == 1).all():
        note = f"Targets {listed(names)}: each row has exactly one, so they are classes."
        return TableTargets(("/".join(names),), np.array(names)[y.argmax(1)], "classification", kept, (note,))
    return TableTargets(
        tuple(names), y.astype(np.int64), "classification", kept, (f"Targets {listed(names)}: yes or no.",)
    )
