"""From a table's columns to a network's inputs, as it was fitted on the training rows."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxnets.core.errors import SetupError
from jaxnets.core.sizes import counted
from jaxnets.data.arrays import blocks
from jaxnets.data.tabular.cells import listed
from jaxnets.data.tabular.features import Category, Date, Feature, Number
from jaxnets.data.tabular.files import open_like
from jaxnets.data.tabular.table import Reading, Table, match_names

_KINDS: dict[str, Any] = {"number": Number, "date": Date, "category": Category}


@dataclasses.dataclass(frozen=True)
class Columns:
    """Made by `from_table`. Two are equal if they make the same inputs, however their files were spelt."""

    features: tuple[Feature, ...]
    #: The columns that were offered as inputs, in order, with those that were then left out.
    offered: tuple[str, ...]
    targets: tuple[str, ...]
    #: Every column of the training table.
    header: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    reading: Reading = dataclasses.field(default=Reading(), compare=False)
    #: The training file's delimiter and decimal mark.
    separator: str | None = dataclasses.field(default=None, compare=False)
    mark: str | None = dataclasses.field(default=None, compare=False)
    #: What was decided or left out.
    notes: tuple[str, ...] = dataclasses.field(default=(), compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for feature in self.features for name, _ in feature.inputs)

    @property
    def indicators(self) -> Bool[np.ndarray, " inputs"]:
        """Which inputs are 0 or 1."""
        return np.array([is_binary for feature in self.features for _, is_binary in feature.inputs], bool)

    def encode(self, value: Any) -> Float[np.ndarray, "rows inputs"]:
        """The inputs for a DataFrame or a file, by name, with NaN for a missing number.

        An array holds the columns that were `offered`, in that order.
        """
        table = self._named(value if isinstance(value, Table) else self.open(value, Reading()))
        found = match_names([feature.column for feature in self.features], table.columns)
        if lacking := [feature.column for feature in self.features if feature.column not in found]:
            raise SetupError(
                f"{table.name} lacks the column{'s' * (len(lacking) > 1)} {listed(map(repr, lacking))}, which training "
                f"used; add or rename {'them' if len(lacking) > 1 else 'it'} (it has {listed(table.columns)})"
            )
        # Another delimiter means another program, whose decimal mark may differ too.
        is_alike = None in (table.separator, self.separator) or table.separator == self.separator
        mark = self.mark if is_alike else None
        return self.stack((one.read(table, found[one.column], mark) for one in self.features), len(table))

    def open(self, value: Any, given: Reading, as_text: Sequence[str] = ()) -> Table:
        """New rows, which `encode` takes too. Categories and the columns `as_text` keep their spelling."""
        used = [feature.column for feature in self.features]
        spelt = [feature.column for feature in self.features if isinstance(feature, Category)]
        source = self._named_array(value) if _is_array(value) else value
        return open_like(source, self.reading, given, used, [*spelt, *as_text])

    def _named(self, table: Table) -> Table:
        """A table without a header has all the columns of training, all but the targets, or the inputs alone."""
        if table.reading.header_row != 0:
            return table
        for names in (self.header, [name for name in self.header if name not in self.targets], self.offered):
            if len(names) == len(table.columns):
                return dataclasses.replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
        raise SetupError(
            f"{table.name} has {counted(len(table.columns), 'column')} and no header, but training had "
            f"{len(self.header)}; give the same columns in the same order, with or without the target"
        )

    def stack(self, values: Iterable[Any], rows: int) -> Float[np.ndarray, "rows inputs"]:
        """The inputs, from what each feature has read."""
        inputs = [one for feature, read in zip(self.features, values, strict=True) for one in feature.encode(read)]
        x = np.empty((rows, len(inputs)))
        # Block by block, as writing whole columns would miss the cache at every cell.
        for block in blocks(rows, min(len(inputs), 64)):
            # Both zeros and all NaNs become one, so that equal tables have equal fingerprints.
            part = np.array([one[block] for one in inputs], float) + 0.0
            part[np.isnan(part)] = np.nan
            x[block] = part.T
        return x

    def _named_array(self, value: Any) -> pd.DataFrame:
        shape = np.shape(value) if hasattr(value, "shape") else np.asarray(value, object).shape
        if (shape[1:] or (1,)) != (len(self.offered),):
            raise SetupError(
                f"x has shape {shape}, but the run was trained on {counted(len(self.offered), 'column')} "
                f"({listed(self.offered)}); give a DataFrame, or an array with a row for each example"
            )
        return pd.DataFrame(np.asarray(value) if hasattr(value, "shape") else value, columns=self.offered, copy=False)

    def describe(self) -> list[str]:
        """What was inferred, in a few short lines."""
        numbers, dates, categories = (
            [one for one in self.features if isinstance(one, kind)] for kind in _KINDS.values()
        )
        groups: dict[str, Sequence[str]] = {
            "Numbers": [one.column + f" ({one.unit})" * bool(one.unit) for one in numbers if not one.is_binary],
            "Yes or no": [one.column for one in numbers if one.is_binary],
            "Categories": [
                f"{one.column} ({len(one.categories)}{f' of {len(one.categories) + one.rare:,}' * bool(one.rare)})"
                for one in categories
            ],
            "Dates": [one.column + f" ({one.order.replace('_', ' ')})" * bool(one.order) for one in dates],
            "With missing values": [one.column for one in self.features if one.has_gaps],
        }
        return [*self.notes, *(f"{title}: {listed(names)}." for title, names in groups.items() if names)]

    def to_json(self) -> dict[str, Any]:
        kinds = {kind: name for name, kind in _KINDS.items()}
        features = [{"kind": kinds[type(one)], **_with(list, tuple, vars(one))} for one in self.features]
        return _with(list, tuple, vars(self)) | {"features": features, "reading": self.reading.as_flags()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Columns:
        fields = [_with(tuple, list, one) for one in stored["features"]]
        features = tuple(_KINDS[one.pop("kind")](**one) for one in fields)
        parsed: dict[str, Any] = {"features": features, "reading": Reading(**stored["reading"])}
        return cls(**_with(tuple, list, stored) | parsed)


def _with(new: type, old: type, fields: dict[str, Any]) -> dict[str, Any]:
    return {name: new(value) if isinstance(value, old) else value for name, value in fields.items()}


def _is_array(value: Any) -> bool:
    """Whether it has no names. A list of dicts has them."""
    if isinstance(value, list | tuple):
        return not any(isinstance(row, dict) for row in value[:1])
    return hasattr(value, "__array__") and not hasattr(value, "columns")
