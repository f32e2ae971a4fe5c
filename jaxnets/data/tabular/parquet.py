"""Tables in Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxnets.core import limits
from jaxnets.core.errors import SetupError
from jaxnets.data.tabular.table import Reading, Table, header_names


def read_parquet(path: Path, reading: Reading) -> Table:
    import pyarrow.parquet

    try:
        if path.is_file():
            _require_room(path, pyarrow.parquet.read_metadata(path))
        stored = pyarrow.parquet.read_table(path, pre_buffer=False)
    except pa.ArrowException as error:
        raise SetupError(
            f"{path.name} cannot be read as Parquet ({str(error).splitlines()[0]}); save it again"
        ) from None
    if not len(stored):
        raise SetupError(f"{path.name} has no rows; give a row for each example")
    columns = dict(zip(header_names(path.name, stored.column_names), stored.columns, strict=True))
    # pandas stores a filtered frame's row labels under this name.
    columns.pop("__index_level_0__", None)
    return Table(path.name, columns, np.arange(1, len(stored) + 1), reading)


def _require_room(path: Path, footer: Any) -> None:
    limits.require_width(path.name, footer.num_columns)
    declared = sum(footer.row_group(number).total_byte_size for number in range(footer.num_row_groups))
    # Repeats are stored once, so the declared size can be far less than even a byte for each cell.
    limits.require_room(path.name, max(declared, footer.num_rows * footer.num_columns))
    limits.require_room(path.name, _text_bytes(path, footer))


def _text_bytes(path: Path, footer: Any) -> int:
    """Of the text with its repeats written out. Read as dictionaries, the columns show that without doing it."""
    import pyarrow.parquet

    texts = [place for place in range(footer.num_columns) if footer.schema.column(place).physical_type == "BYTE_ARRAY"]
    total = 0
    with pyarrow.parquet.ParquetFile(path, metadata=footer, read_dictionary=texts) as file:
        for number in range(footer.num_row_groups):
            # Arrow cannot read the delta encodings as a dictionary.
            parts = map(footer.row_group(number).column, texts)
            names = [part.path_in_schema for part in parts if not any("DELTA" in one for one in part.encodings)]
            columns = file.read_row_group(number, names).columns
            for cells in (chunk for one in columns if pa.types.is_dictionary(one.type) for chunk in one.chunks):
                total += pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py()
    return total
