"""What a column's cells mean: quantities, dates or labels."""

import collections
import contextlib
import unicodedata
import warnings
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float

from jaxnets.core.errors import SetupError
from jaxnets.data.tabular import date_cells, number_cells
from jaxnets.data.tabular.cells import MISSING_TEXT, MISSING_VALUE, Cells, Texts, is_text
from jaxnets.data.tabular.table import Table

_YES, _NO = ("true", "yes"), ("false", "no")
_MOST_LABELS_CHECKED = 1000


class Quantities(NamedTuple):
    #: NaN where missing.
    values: Float[np.ndarray, " rows"]
    unit: str = ""
    #: Whether they were yes and no.
    are_words: bool = False
    #: The cells that held no number, and count as missing at the user's wish.
    strays: int = 0

    @property
    def are_whole(self) -> bool:
        # The first few usually settle it.
        return not any((np.floor(part) < part).any() for part in (self.values[:100], self.values))


class Dates(NamedTuple):
    #: Days since 1970; NaN where missing.
    values: Float[np.ndarray, " rows"]
    #: Of day and month, where the text has one.
    order: str = ""


class Labels(NamedTuple):
    texts: Texts
    is_missing: Bool[np.ndarray, " distinct"]


Values = Quantities | Dates | Labels


def read_values(table: Table, name: str) -> Values:
    """Whichever the cells are. A mixture is an error."""
    cells = table.columns[name]
    if pa.types.is_dictionary(cells.type):
        return read_labels(table, name)
    if _holds_dates(cells):
        return read_dates(table, name)
    if (plain := _plain_quantities(table, name)) is not None:
        return plain
    texts, counts = _present(table, name)
    if not counts.any() or _are_answers(texts, counts):
        # A column of "None" and "-" alone has two labels, not two ways to be missing.
        return read_quantities(table, name) if counts.any() else read_labels(table, name)
    if _are_most(date_cells.look_like_dates(texts.distinct), counts):
        return read_dates(table, name)
    numbers = number_cells.read_numbers(texts.distinct, counts)
    is_number = ~np.isnan(np.fmax(*numbers.by_mark.values()))
    if _are_most(is_number, counts) and not number_cells.are_codes(texts.distinct, counts):
        return _quantities(table, name, texts, counts, numbers)
    return read_labels(table, name)


def read_quantities(table: Table, name: str, *, forgive: bool = False, mark: str | None = None) -> Quantities:
    """With `forgive`, words count as missing. `mark` is the decimal mark where the table shows none."""
    if _holds_dates(table.columns[name]):
        raise SetupError(f"{table.cell(name, 0)}, which is a date and no number; correct the column")
    if (plain := _plain_quantities(table, name)) is not None:
        return plain
    texts, counts = _present(table, name)
    if _are_answers(texts, counts):
        answers = np.where(counts > 0, texts.among(_YES, any_case=True), np.nan)
        return Quantities(answers[texts.codes], are_words=True)
    return _quantities(table, name, texts, counts, number_cells.read_numbers(texts.distinct, counts), forgive, mark)


def read_dates(table: Table, name: str, usual_order: str = "") -> Dates:
    if _holds_dates(table.columns[name]):
        return Dates(date_cells.as_days(table.columns[name]))
    texts, counts = _present(table, name)
    order = date_cells.order_of(texts.distinct)
    if order is None and not (order := table.reading.dates or usual_order):
        one, other = (date_cells.read_dates(texts.distinct, way) for way in date_cells.ORDERS)
        raise SetupError(
            f"{table.cell(name, ((one < other) | (one > other))[texts.codes].argmax())}, where day and month could "
            "be either way round; set dates=day_first or dates=month_first, or write dates as 2020-01-31"
        )
    days = np.where(counts > 0, date_cells.read_dates(texts.distinct, order), np.nan)
    if (is_stray := (np.isnan(days) & (counts > 0))[texts.codes]).any():
        raise _stray_error(table, name, is_stray, "dates", f"categorical={name}")
    return Dates(days[texts.codes], order or table.reading.dates or "")


def read_labels(table: Table, name: str) -> Labels:
    texts = Texts.of(_flat(table, name)).as_labels()
    is_missing = texts.among((*MISSING_TEXT, *table.reading.missing_words))
    # Where empty cells mark what is missing, "NA" is more likely Namibia.
    if texts.among([""]).any():
        is_missing &= ~texts.among({"NA"} - set(table.reading.missing_words))
    return Labels(texts, is_missing)


def missing_rows(values: Values) -> Bool[np.ndarray, " rows"]:
    return values.is_missing[values.texts.codes] if isinstance(values, Labels) else np.isnan(values.values)


def warn_of_slips(table: Table, name: str, labels: Labels) -> None:
    """Of a rare label that is nearly a common one. They are not merged, as "i" and "I" can be two vowels."""
    counts = labels.texts.counts() * ~labels.is_missing
    if len(counts) > _MOST_LABELS_CHECKED:
        return
    spellings = collections.defaultdict(list)
    for count, label in zip(counts, labels.texts.distinct.to_pylist(), strict=True):
        if count:
            spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append((count, label))
    for key, alike in spellings.items():
        (few, rare), (many, common) = min(alike), max(alike)
        if rare != common and (len(key) > 2 or 5 * few <= many):
            warnings.warn(
                f"column {name!r} of {table.name} has both {common!r} and {rare!r}, which count as different; "
                "if they are the same, spell them alike",
                stacklevel=2,
            )
            return


def _flat(table: Table, name: str) -> Cells:
    cells = table.columns[name]
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        raise SetupError(f"column {name!r} of {table.name} holds {kind}; leave it out with ignore={name}")
    return cells.cast(kind) if pa.types.is_dictionary(cells.type) else cells


def _holds_dates(cells: Cells) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def _present(table: Table, name: str) -> tuple[Texts, np.ndarray]:
    """The texts, and how many cells hold each; none for a spelling of missing."""
    texts = Texts.of(_flat(table, name))
    return texts, texts.counts() * ~texts.among((*MISSING_VALUE, *table.reading.missing_words), any_case=True)


def _are_answers(texts: Texts, counts: np.ndarray) -> bool:
    return not counts[~texts.among((*_YES, *_NO), any_case=True)].any()


def _are_most(fits: Bool[np.ndarray, " distinct"], counts: np.ndarray) -> bool:
    """Whether the texts that do not fit look like strays, rather than like labels among labels."""
    good, bad = counts[fits & (counts > 0)], counts[~fits & (counts > 0)]
    share = good.sum() / counts.sum()
    return bool(share >= 0.9 or (share > 0.5 and bad.sum() <= 2) or len(good) > max(10, 5 * len(bad)))


def _plain_quantities(table: Table, name: str) -> Quantities | None:
    cells = _flat(table, name)
    if pa.types.is_duration(cells.type):
        return Quantities(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    if not is_text(cells) and not any(is_kind(cells.type) for is_kind in kinds):
        return None
    values = number_cells.plain_numbers(cells)
    return None if values is None else Quantities(_finite(table, name, values), are_words=cells.type == pa.bool_())


def _quantities(
    table: Table,
    name: str,
    texts: Texts,
    counts: np.ndarray,
    numbers: number_cells.Numbers,
    forgive: bool = False,
    mark: str | None = None,
) -> Quantities:
    if shown := numbers.marks_shown():
        (mark,) = shown
    elif (is_open := numbers.ambiguous()[texts.codes]).any():
        mark = _decimal_mark(table, name, is_open.argmax(), mark)
    values = np.where(counts > 0, numbers.by_mark[mark or "point"], np.nan)
    is_stray = (np.isnan(values) & (counts > 0))[texts.codes]
    if is_stray.any() and not forgive:
        what = f"numbers in {numbers.unit}" if numbers.unit else "numbers"
        raise _stray_error(
            table, name, is_stray, what, f"numeric={name} to count all such as missing, or categorical={name}"
        )
    return Quantities(_finite(table, name, values[texts.codes]), numbers.unit, strays=int(is_stray.sum()))


def _decimal_mark(table: Table, name: str, row: Any, usual: str | None) -> str:
    """For a column whose numbers are all like 1,234 or 1.234."""
    if table.reading.decimal:
        return table.reading.decimal
    written = "point" if "." in str(table.columns[name][int(row)]) else "comma"
    if len(table.marks) == 1:
        (shown,) = table.marks
        # "1,2" may be a list and "1.5" a version, so another column cannot overrule the delimiter's habit.
        is_odd = (shown, table.separator) in (("comma", ","), ("point", ";")) or usual not in (None, shown)
        if shown in (written, usual) or not is_odd:
            return shown
    elif usual:
        return usual
    if written == "point" and "comma" not in table.marks and table.separator != ";":
        return "point"
    raise SetupError(
        f"{table.cell(name, row)}, where the {written} could mark decimals or thousands; "
        "say which mark is for decimals with decimal=point or decimal=comma"
    )


def _finite(table: Table, name: str, values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    for word in table.reading.missing_words:
        with contextlib.suppress(ValueError):
            values = np.where(values == float(word), np.nan, values)
    if (is_infinite := np.isinf(values)).any():
        row = is_infinite.argmax()
        raise SetupError(f"{table.cell(name, row)}, which is infinite; correct it, or set missing=inf,-inf")
    return values


def _stray_error(table: Table, name: str, is_stray: Bool[np.ndarray, " rows"], kind: str, remedy: str) -> SetupError:
    row, others = is_stray.argmax(), is_stray.sum() - 1
    skip = f"skip_rows={table.row_numbers[row]}, " * bool(table.is_grid and not others and row in (0, len(table) - 1))
    return SetupError(
        f"{table.cell(name, row)}{f' (and {others:,} more such)' * bool(others)}, among {kind}; "
        f"correct it, or train with {skip}missing=WORD, {remedy}"
    )
