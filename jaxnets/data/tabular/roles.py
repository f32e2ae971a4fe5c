"""The columns that weigh, group or order the rows, and those of a series."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Shaped

from jaxnets.core.errors import SetupError
from jaxnets.data.splits import Rows
from jaxnets.data.tabular.table import Table
from jaxnets.data.tabular.values import (
    Dates,
    Labels,
    Values,
    missing_rows,
    read_labels,
    read_quantities,
    read_values,
    warn_of_slips,
)


def read_role(table: Table, role: str, name: str, kept: Rows) -> Shaped[np.ndarray, " kept"]:
    """The "weight", "group", "time" or "value" of each row, as numbers."""
    values = {"group": read_labels, "time": read_values}.get(role, read_quantities)(table, name)
    if (gaps := missing_rows(values)[kept]).any():
        raise SetupError(f"{table.cell(name, kept[gaps.argmax()])}, but every row needs its {role}; fill it in")
    if not isinstance(values, Labels):
        return values.values[kept]
    if role == "time":
        raise SetupError(f"{table.cell(name, kept[0])}, which is no time; give numbers, or dates such as 2020-01-31")
    # A group that is spelt in two ways could lie on both sides of a split.
    warn_of_slips(table, name, values)
    return values.texts.codes[kept]


def order_in_time(table: Table, times: np.ndarray | None, values: Mapping[str, Values]) -> Rows:
    """The rows of a series by their `times`; else as they stand, unless the dates among `values` say otherwise."""
    if times is not None:
        if len(np.unique(times)) < len(table):
            raise SetupError(f"several rows of {table.name} have the same time; keep one series, with a row a time")
        return np.argsort(times)
    dates = {name: np.diff(one.values) for name, one in values.items() if isinstance(one, Dates)}
    if dates and all((steps < 0).any() for steps in dates.values()):
        raise SetupError(
            f"the rows of {table.name} are not in order of time; set time={min(dates)} in training, "
            "or sort them, earliest first"
        )
    return np.arange(len(table))
