"""Which columns of a table become inputs, and of what kind."""

import collections
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxnets.core.errors import SetupError
from jaxnets.core.sizes import counted
from jaxnets.data.splits import Rows
from jaxnets.data.tabular.cells import listed
from jaxnets.data.tabular.features import Category, Date, Feature, Number
from jaxnets.data.tabular.table import Table
from jaxnets.data.tabular.values import (
    Dates,
    Labels,
    Quantities,
    Values,
    read_labels,
    read_quantities,
    read_values,
    warn_of_slips,
)

_IDENTIFIER_NAME = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z](Id|ID)|(?i:index|row ?names?|unnamed:? [01]|#)")
#: Fewer rows than this may well all differ by chance.
_FEWEST_TO_JUDGE = 8
_CONSTANT, _IDENTIFIERS = "constant in training", "identifiers (numeric or categorical keeps one)"


class Inputs(NamedTuple):
    """The columns on offer, parsed but not yet fitted."""

    values: dict[str, Values]
    #: Those whose kind the user gave.
    stated: Collection[str]

    @classmethod
    def read(cls, table: Table, names: Sequence[str], numeric: Collection[str], categorical: Collection[str]) -> Inputs:
        def read(name: str) -> Values:
            if name in numeric:
                return read_quantities(table, name, forgive=True)
            return read_labels(table, name) if name in categorical else read_values(table, name)

        inputs = cls({name: read(name) for name in names}, {*numeric, *categorical})
        for name, values in inputs.values.items():
            if isinstance(values, Labels):
                warn_of_slips(table, name, values)
            elif inputs._names_things(name, values) and len(np.unique(values.values)) < len(table) / 2:
                # Shop 7 does not lie between shops 6 and 8.
                inputs.values[name] = read_labels(table, name)
        return inputs

    def fit(self, train: Rows) -> tuple[tuple[Feature, ...], list[str]]:
        """The features, and notes on what was left out."""
        faults = {name: self._fault(name, train) for name in self.values}
        if all(faults.values()):
            # A count that is all there is to go on is a quantity, as x is in a plot.
            faults |= {name: None for name, one in self.values.items() if _counts_rows(one, train)}
        left_out = collections.defaultdict(list)
        for name, fault in faults.items():
            left_out[fault].append(name)
        kept = left_out.pop(None, [])
        notes = [f"Left out as {fault}: {listed(names)}." for fault, names in left_out.items()]
        if not kept:
            raise SetupError(f"no column is left to predict from; add one that varies. {' '.join(notes)}")
        return tuple(self._feature(name, train) for name in kept), [*notes, *self._cautions(kept)]

    def _cautions(self, kept: Sequence[str]) -> Iterator[str]:
        """Of inputs that stay, but may not be what the user meant, or may flatter the test score."""
        strays = {name: getattr(self.values[name], "strays", 0) for name in kept}
        if words := [f"{name} ({counted(count, 'cell')})" for name, count in strays.items() if count]:
            yield f"Words counted as missing: {listed(words)}."
        inferred = {name: self.values[name] for name in kept if name not in self.stated}
        if rising := [name for name, one in inferred.items() if _only_rises(one)]:
            yield f"Kept, though they rise as serial numbers do (ignore drops one): {listed(rising)}."
        if ids := [
            name for name, one in inferred.items() if isinstance(one, Labels) and _IDENTIFIER_NAME.fullmatch(name)
        ]:
            yield f"Identifiers that recur (if new rows will have other ones, split by group): {listed(ids)}."

    def is_measured(self, name: str) -> bool:
        """Whether a column holds numbers that do more than name the rows."""
        values = self.values[name]
        return isinstance(values, Quantities) and not self._is_serial(name, np.arange(len(values.values)))

    def _feature(self, name: str, train: Rows) -> Feature:
        values = self.values[name]
        if isinstance(values, Labels):
            return Category.fit(name, values, train)
        if isinstance(values, Dates):
            return Date.fit(name, values, train)
        return Number.fit(name, values, train, forgives=name in self.stated)

    def _fault(self, name: str, train: Rows) -> str | None:
        values = self.values[name]
        if isinstance(values, Labels):
            counts = values.texts.counts(train)
            known = counts[~values.is_missing & (counts > 0)]
            if len(known) + counts[values.is_missing].any() < 2:
                return _CONSTANT
            are_unique = known.sum() >= _FEWEST_TO_JUDGE and len(known) > 0.9 * known.sum()
            return _IDENTIFIERS if are_unique and name not in self.stated else None
        if all(_is_constant(values.values[rows]) for rows in (train[:100], train)):
            return _CONSTANT
        return _IDENTIFIERS if self._is_serial(name, train) else None

    def _is_serial(self, name: str, rows: Rows) -> bool:
        values = self.values[name]
        return self._names_things(name, values) or (name not in self.stated and _counts_rows(values, rows))

    def _names_things(self, name: str, values: Values) -> bool:
        is_named = name not in self.stated and bool(_IDENTIFIER_NAME.fullmatch(name))
        return is_named and isinstance(values, Quantities) and values.are_whole


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[0]).all() or np.isnan(values).all())


def _only_rises(values: Values) -> bool:
    """They may be years, so they stay. But as sample numbers they would give a sorted table's answer away."""
    if not isinstance(values, Quantities) or len(values.values) < _FEWEST_TO_JUDGE:
        return False
    return values.are_whole and bool((np.diff(values.values) > 0).all())


def _counts_rows(values: Values, train: Rows) -> bool:
    """Whether they number the rows from 0 or 1, which in a sorted table would give the answer away."""
    if not isinstance(values, Quantities) or len(train) < _FEWEST_TO_JUDGE:
        return False
    first = values.values[train[0]] - train[0]
    return bool(first in (0, 1) and (values.values[train] - train == first).all())
