"""A table's cells as text, and the spellings of a missing one."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

#: One column, as an Arrow array. Arrow keeps a million cells of text compact, and matches patterns in them fast.
Cells = Any

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
#: Among text. "None" and "-" are often real answers, and letter case tells "NA" from sodium.
MISSING_TEXT = ("", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N", "?", *_SPREADSHEET_ERRORS)
#: Among numbers and dates, in any letter case.
MISSING_VALUE = (*MISSING_TEXT, "None", "nil", "missing", "n.a.", "-nan", ".", "..", "-", "--", "\u2013", "\u2014")


class Texts(NamedTuple):
    """A column's different texts, so that each is parsed once."""

    distinct: Cells
    codes: Int[np.ndarray, " rows"]

    @classmethod
    def of(cls, cells: Cells) -> Texts:
        """Stray spaces and the form of accents make no difference. An empty cell is ""."""
        raw = cls._encode(as_text(cells))
        tidy = cls._encode(_tidy(raw.distinct))
        return cls(tidy.distinct, tidy.codes[raw.codes])

    @classmethod
    def _encode(cls, text: Cells) -> Texts:
        encoded = pc.dictionary_encode(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text)
        return cls(encoded.dictionary, encoded.indices.to_numpy())

    def as_labels(self) -> Texts:
        """With the spellings that differ between programs made one: 3.0 and 3, or TRUE and true."""
        labels = pc.replace_substring_regex(self.distinct, r"^(-?(?:0|[1-9]\d*))\.0$", r"\1")
        labels = pc.if_else(pc.is_in(pc.utf8_lower(labels), pa.array(["true", "false"])), pc.utf8_title(labels), labels)
        merged = self._encode(labels)
        return Texts(merged.distinct, merged.codes[self.codes])

    def counts(self, rows: Any = slice(None)) -> Int[np.ndarray, " distinct"]:
        return np.bincount(self.codes[rows], minlength=len(self.distinct))

    def among(self, words: Collection[str], *, any_case: bool = False) -> Bool[np.ndarray, " distinct"]:
        texts = pc.utf8_lower(self.distinct) if any_case else self.distinct
        return as_mask(pc.is_in(texts, pa.array([word.lower() if any_case else word for word in words], pa.string())))


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def as_text(cells: Cells) -> Cells:
    if pa.types.is_floating(cells.type):
        # Arrow would write a long code with an exponent.
        cells = cells.cast(pa.float64())
        is_whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        cells = pc.if_else(is_whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), cells.cast(pa.string()))
    return cells.cast(pa.string()).fill_null("")


def _tidy(text: Cells) -> Cells:
    spaced = pc.replace_substring_regex(text, r"[\s\p{Z}\x00\x{200b}\x{feff}]+", " ")
    return pc.utf8_normalize(pc.utf8_trim(spaced, " "), "NFC")


def as_mask(answers: Cells) -> Bool[np.ndarray, " cells"]:
    return np.array(answers.fill_null(False), bool)


def matches(text: Cells, pattern: str) -> Bool[np.ndarray, " cells"]:
    return as_mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def may_hold(text: Cells, characters: str) -> bool:
    """False if no cell has one of these ASCII characters. Searching the bytes is twenty times as fast as the cells."""
    stores = (chunk.buffers()[2] for chunk in getattr(text, "chunks", [text]))
    return any(
        mark in data for data in (store.to_pybytes() for store in stores if store) for mark in characters.encode()
    )


def listed(names: Iterable[str], most: int = 6) -> str:
    """A list short enough for a message."""
    every = [name if len(name) <= 40 else f"{name[:37]}..." for name in names]
    return ", ".join(every if len(every) <= most + 1 else [*every[:most], f"and {len(every) - most:,} more"])
