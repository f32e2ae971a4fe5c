"""How one column becomes inputs. Each kind is fitted on training rows, and then reads any table."""

import collections
import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnets.core.errors import SetupError
from jaxnets.core.sizes import counted
from jaxnets.data.splits import Rows
from jaxnets.data.tabular import values as cell_values
from jaxnets.data.tabular.cells import MISSING_TEXT, listed
from jaxnets.data.tabular.table import Table
from jaxnets.data.tabular.values import Dates, Labels, Quantities

#: The most inputs that a column of categories becomes. Rarer categories are all zeros.
MOST_CATEGORIES = 64
#: In days. Each is a point on a circle, so that December lies next to January.
_CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}


@dataclasses.dataclass(frozen=True)
class Number:
    column: str
    has_gaps: bool
    is_binary: bool
    unit: str
    #: Whether words count as missing.
    forgives: bool

    @classmethod
    def fit(cls, column: str, read: Quantities, train: Rows, forgives: bool) -> Number:
        values = read.values[train]
        gaps = np.isnan(values)
        return cls(column, bool(gaps.any()), bool((gaps | (values == 0) | (values == 1)).all()), read.unit, forgives)

    @property
    def inputs(self) -> list[tuple[str, bool]]:
        """The name of each, and whether it is 0 or 1."""
        return [(self.column, self.is_binary), *_gap_input(self)]

    def read(self, table: Table, name: str, mark: str | None) -> Quantities:
        read = cell_values.read_quantities(table, name, forgive=self.forgives, mark=mark)
        if read.unit not in ("", self.unit) and (read.unit, self.unit) != ("%", ""):
            raise SetupError(
                f"column {name!r} of {table.name} is in {read.unit}, but had {self.unit or 'no unit'} in training; "
                "write it as it was then"
            )
        if read.unit != self.unit and "%" in (read.unit, self.unit):
            warnings.warn(
                f"column {name!r} has % signs only here or only in training; 45% counts as 0.45", stacklevel=2
            )
        if not self.has_gaps or read.strays:
            _warn_of_gaps(table, name, read.values)
        return read

    def encode(self, read: Quantities) -> list[np.ndarray]:
        return [read.values, np.isnan(read.values)] if self.has_gaps else [read.values]


@dataclasses.dataclass(frozen=True)
class Date:
    column: str
    has_gaps: bool
    cycles: tuple[str, ...]
    order: str = dataclasses.field(compare=False)

    @classmethod
    def fit(cls, column: str, read: Dates, train: Rows) -> Date:
        days = read.values[train]
        known = days[~np.isnan(days)]
        # A cycle can be learnt only if training went round it, and did not always stop at the same place.
        varies = {
            "year": len(np.unique(known.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12)) > 1,
            "week": len(np.unique(np.floor(known) % 7)) > 1 and np.diff(np.unique(np.floor(known))).min() < 7,
            "day": len(np.unique(np.round(known % 1, 6))) > 1,
        }
        cycles = tuple(name for name, period in _CYCLES.items() if varies[name] and np.ptp(known) >= 0.9 * period)
        return cls(column, len(known) < len(days), cycles, read.order)

    @property
    def inputs(self) -> list[tuple[str, bool]]:
        waves = [(f"{self.column} ({wave} of {cycle})", False) for cycle in self.cycles for wave in ("sin", "cos")]
        return [(self.column, False), *waves, *_gap_input(self)]

    def read(self, table: Table, name: str, mark: str | None) -> Dates:
        read = cell_values.read_dates(table, name, self.order)
        if not self.has_gaps:
            _warn_of_gaps(table, name, read.values)
        return read

    def encode(self, read: Dates) -> list[np.ndarray]:
        days = read.values
        angles = [2 * np.pi * (days / _CYCLES[cycle] % 1) for cycle in self.cycles]
        # Rounding keeps sin(pi) from being noise that scaling blows up, or that differs between machines.
        waves = [wave(angle).round(9) + 0.0 for angle in angles for wave in (np.sin, np.cos)]
        return [days, *waves, *[np.isnan(days)] * self.has_gaps]


@dataclasses.dataclass(frozen=True)
class Category:
    column: str
    has_gaps: bool
    categories: tuple[str, ...]
    #: How many more were too rare for an input.
    rare: int

    @classmethod
    def fit(cls, column: str, read: Labels, train: Rows) -> Category:
        counts = read.texts.counts(train)
        is_seen = (counts > 0) & ~read.is_missing
        seen = pa.table({"label": read.texts.distinct.filter(is_seen), "count": counts[is_seen]})
        if len(seen) > MOST_CATEGORIES and counts[is_seen].max() > 1:
            seen = seen.filter(pc.field("count") > 1)
        kept = seen.sort_by([("count", "descending"), ("label", "ascending")])["label"][:MOST_CATEGORIES].to_pylist()
        return cls(column, bool(counts[read.is_missing].any()), tuple(sorted(kept)), int(is_seen.sum()) - len(kept))

    @property
    def inputs(self) -> list[tuple[str, bool]]:
        return [*((f"{self.column}={category}", True) for category in self.categories), *_gap_input(self)]

    def read(self, table: Table, name: str, mark: str | None) -> Labels:
        read = cell_values.read_labels(table, name)
        is_unknown = self._positions(read) < 0
        if is_unknown.any():
            unknown = listed(map(repr, read.texts.distinct.filter(is_unknown).to_pylist()), 3)
            warnings.warn(
                f"column {name!r} of {table.name} has categories that training did not see"
                f"{' or seldom saw' * bool(self.rare)} ({unknown}) in "
                f"{counted(is_unknown[read.texts.codes].sum(), 'row')}; they count as none of the known ones",
                stacklevel=2,
            )
        return read

    def encode(self, read: Labels) -> list[np.ndarray]:
        positions = self._positions(read)[read.texts.codes]
        return [positions == position for position in range(len(self.categories) + self.has_gaps)]

    def _positions(self, read: Labels) -> np.ndarray:
        """Among the inputs, of each distinct text; -1 for none."""
        distinct = read.texts.distinct
        positions = _index(distinct, self.categories)
        if self.has_gaps:
            positions[(positions < 0) & (read.is_missing | read.texts.among(MISSING_TEXT))] = len(self.categories)
        # Another program may have saved "007" as 7, or "Clay" as "CLAY".
        alike = _index(_plainest(distinct), _if_unique(_plainest(pa.array(self.categories, pa.string())).to_pylist()))
        return np.where((positions < 0) & ~read.is_missing, alike, positions)


Feature = Number | Date | Category


def _index(texts: Any, known: Sequence[str | None]) -> np.ndarray:
    return pc.index_in(texts, pa.array(known, pa.string())).fill_null(-1).to_numpy().copy()


def _plainest(texts: Any) -> Any:
    # In a symbol, such as the vowel "I", letter case has meaning.
    uncased = pc.if_else(pc.greater(pc.utf8_length(texts), 2), pc.utf8_lower(texts), texts)
    unpadded = pc.replace_substring_regex(uncased, r"^0+(\d+)$", r"\1")
    return pc.replace_substring_regex(unpadded, r"^(\d+\.\d*[1-9])0+$|^(\d+)\.0+$", r"\1\2")


def _if_unique(texts: Sequence[str]) -> list[str | None]:
    counts = collections.Counter(texts)
    return [text if counts[text] == 1 else None for text in texts]


def _gap_input(feature: Feature) -> list[tuple[str, bool]]:
    return [(f"{feature.column} is missing", True)] * feature.has_gaps


def _warn_of_gaps(table: Table, name: str, values: np.ndarray) -> None:
    if (gaps := np.isnan(values)).any():
        warnings.warn(
            f"{table.cell(name, gaps.argmax())}; training's mean stands in for {counted(gaps.sum(), 'missing value')}",
            stacklevel=2,
        )
