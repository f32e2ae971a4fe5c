"""Tables as CSV and LaTeX."""

import contextlib
import csv
import io
import math
import numbers
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from jaxnets.core.errors import SetupError

# A spreadsheet runs text that starts like this, unless it is a lone sign or a plain number.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z|[+-]\Z)(\s*[=+\-@]|[\t\r])")
# Where decimal commas are used, a spreadsheet cuts cells at semicolons.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        # A row that starts with one of these would continue the line break before it.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        **dict.fromkeys("\r\n", " "),
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Plain UTF-8 with commas, and numbers in full. Text that a spreadsheet would run gets a leading apostrophe."""
    import pyarrow as pa
    import pyarrow.csv

    frame = _with_index(frame)
    columns, needs_quotes = [], False
    for _, column in frame.items():
        if column.dtype.kind in "iuf":
            columns.append(pa.array(column, from_pandas=True))
            continue
        codes, distinct = pd.factorize(column.astype(str).where(column.notna()) if column.dtype == object else column)
        texts = [_as_text(value) for value in distinct.astype(str).tolist()]
        needs_quotes |= bool(_NEEDS_QUOTES.search("".join(texts)))
        columns.append(pa.array(texts, pa.large_string()).take(pa.array(codes, mask=codes < 0)))
    if len(columns) == 1:  # Readers skip a blank line, so a lone empty cell must be quoted.
        columns = [columns[0].cast(pa.large_string()).fill_null("")] if columns[0].null_count else columns
        needs_quotes |= columns[0].type == pa.large_string() and "" in columns[0].unique().to_pylist()

    header = io.StringIO()
    titles = [_as_text(str(title)) for title in frame.columns]
    quoting: Any = csv.QUOTE_ALL if _NEEDS_QUOTES.search("".join(titles)) else csv.QUOTE_MINIMAL
    csv.writer(header, lineterminator="\n", quoting=quoting).writerow(titles)
    # Arrow is ten times as fast as pandas here, but it quotes either all text or none.
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    with _opened(path) as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(pa.table(columns, names=titles), file, options)


def to_latex(frame: pd.DataFrame, digits: int = 4) -> str:
    """A `tabular` for the booktabs package, with text escaped and numbers to `digits` significant figures."""
    frame = _with_index(frame)
    alignment = "".join("r" if dtype.kind in "iuf" else "l" for dtype in frame.dtypes)
    titles, *rows = (
        " & ".join(_latex_cell(value, digits) for value in row) + r" \\"
        for row in [map(str, frame.columns), *frame.itertuples(index=False, name=None)]
    )
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", titles, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def write_latex(frame: pd.DataFrame, path: str | os.PathLike[str], digits: int = 4) -> None:
    """Write `to_latex(frame)` in UTF-8."""
    content = to_latex(frame, digits).encode()
    with _opened(path) as file:
        file.write(content)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Names for the rows, as `groupby` and `describe` give, are content. Row numbers are not."""
    if not isinstance(frame, pd.DataFrame):
        raise SetupError(f"a {type(frame).__name__} is not a table; give a DataFrame, such as run.summary()")
    has_names = any(frame.index.names) or (len(frame) and frame.index.dtype.kind not in "iu")
    return frame.reset_index(allow_duplicates=True) if has_names else frame


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    try:
        Path(path).expanduser().parent.mkdir(parents=True, exist_ok=True)
        with Path(path).expanduser().open("wb") as file:
            yield file
    except OSError as error:
        raise SetupError(f"cannot write {path} ({error.strerror or error}); choose another file") from None


def _as_text(value: str) -> str:
    return f"'{value}" if _FORMULA.match(value) else value


def _latex_cell(value: Any, digits: int) -> str:
    if pd.isna(value) is True:
        return "--"
    if isinstance(value, bool | np.bool_) or not isinstance(value, numbers.Real):
        return str(value).translate(_LATEX)
    if math.isinf(value):
        return r"$\infty$" if float(value) > 0 else r"$-\infty$"
    if isinstance(value, numbers.Integral) or (float(value).is_integer() and abs(float(value)) < 1e9):
        return f"${round(value)}$"
    mantissa, _, exponent = f"{float(value):.{digits}g}".partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"
