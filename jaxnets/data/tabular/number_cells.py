"""Numbers as people write them: 1,234.5 or 1.234,5 or (12) or $3 or 45%."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

from jaxnets.data.tabular.cells import Cells, as_mask, is_text, matches, may_hold

#: The decimal marks, each with the mark that it leaves for thousands.
MARKS = {"point": (".", ","), "comma": (",", ".")}
_PARTS = (
    r"^(?P<sign>-?)(?P<before>\p{Sc} ?|)(?P<number>[-+]?[\d.,](?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?) ?(?P<after>.*)$"
)
# Unicode's class of letters would take longer to compile than a small file takes to read.
_UNIT = r"|[a-zA-Z$%\x{a1}-\x{ffff}][a-zA-Z$%/\x{a1}-\x{ffff}]{0,7}[23]?"


class Numbers(NamedTuple):
    """Texts read with each decimal mark. NaN stands for no number."""

    by_mark: dict[str, Float[np.ndarray, " texts"]]
    #: What most of the numbers have beside them, if anything. With another unit, a text is no number.
    unit: str

    def marks_shown(self) -> set[str]:
        """The marks without which some text would be no number."""
        point, comma = (~np.isnan(self.by_mark[mark]) for mark in MARKS)
        only = {"point": (point & ~comma).sum(), "comma": (comma & ~point).sum()}
        return {max(only, key=only.__getitem__)} if any(only.values()) else set()

    def ambiguous(self) -> Bool[np.ndarray, " texts"]:
        point, comma = self.by_mark.values()
        return (point < comma) | (point > comma)


def read_numbers(texts: Cells, counts: np.ndarray) -> Numbers:
    """`counts` says how many cells hold each text."""
    texts = pc.utf8_normalize(texts, "NFKC")
    for pattern, replacement in (("[\u2212\u2013]", "-"), ("\u2019", "'"), (r"^\((.*)\)$", r"-\1"), ("(.+)-$", r"-\1")):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    parts = pc.extract_regex(texts, _PARTS)
    sign, before, number, after = (pc.struct_field(parts, index).fill_null("") for index in range(4))
    number = pc.binary_join_element_wise(sign, number, "")
    units = pc.dictionary_encode(pc.utf8_trim(pc.binary_join_element_wise(before, after, ""), " "))
    could_count = as_mask(parts.is_valid()) & matches(units.dictionary, _UNIT)[units.indices.to_numpy()]
    usual = int(np.bincount(units.indices.to_numpy(), counts * could_count).argmax())
    unit = units.dictionary[usual].as_py() if could_count.any() else ""
    has_unit = could_count & (units.indices.to_numpy() == usual)
    infinite = np.where(matches(texts, "(?i)[-+]?inf(inity)?"), np.inf, np.nan)
    # A spreadsheet holds 45% as 0.45.
    per = 100 if unit == "%" else 1
    return Numbers({mark: np.where(has_unit, _with_mark(number, mark) / per, infinite) for mark in MARKS}, unit)


def _with_mark(texts: Cells, mark: str) -> Float[np.ndarray, " texts"]:
    decimal, thousands = MARKS[mark]
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+[{thousands}]\d{{3}}"
    is_number = matches(
        texts, rf"[-+]?(?:(?:{grouped})(?:[{decimal}]\d*)?|(?:\d+[{decimal}]?\d*|[{decimal}]\d+)(?:[eE][-+]?\d+)?)"
    )
    bare = pc.replace_substring(pc.replace_substring_regex(texts, f"[{thousands}' ]", ""), decimal, ".")
    return _floats(pc.if_else(is_number, bare, None))


def plain_numbers(cells: Cells) -> Float[np.ndarray, " rows"] | None:
    """The quick way, for a column that leaves nothing to decide."""
    if not is_text(cells):
        return _floats(cells)
    try:
        values = _floats(cells)
    except pa.ArrowInvalid:
        return None
    # 0.25 cannot be thousands, as 1.250 can; and 007 is a code.
    start = cells[:1000].drop_null()
    is_plain = ~matches(start, r"[-+]?\d{1,3}(\.\d{3})?") | matches(start, r"[-+]?0\.\d+")
    is_clear = is_plain.any() or not may_hold(cells, ".")
    return values if is_clear and not (as_mask(pc.starts_with(cells, "0")) & (values >= 1)).any() else None


def are_codes(texts: Cells, counts: np.ndarray) -> bool:
    """Whether whole numbers have leading zeros, as 007 has. The odd 05 among numbers of any length is just 5."""
    padded = counts[matches(texts, r"0\d+")].sum()
    if not padded or matches(texts, r".*\d[.,]\d.*").any():
        return False
    return bool(padded > 0.1 * counts.sum() or pc.count_distinct(pc.utf8_length(texts.filter(counts > 0))).as_py() == 1)


def marks_shown(columns: Iterable[Cells]) -> set[str]:
    """The decimal marks that columns of numbers show beyond doubt."""
    marks = set()
    for texts in columns:
        if len(texts):
            numbers = read_numbers(texts, np.ones(len(texts)))
            shown = numbers.marks_shown()
            marks |= {mark for mark in shown if np.isfinite(numbers.by_mark[mark]).mean() > 0.5}
    return marks


def _floats(cells: Cells) -> Float[np.ndarray, " cells"]:
    if pa.types.is_decimal(cells.type):
        # Through text, as the direct cast can miss the nearest float.
        cells = cells.cast(pa.string())
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
