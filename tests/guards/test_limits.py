"""The limits of `docs/limits.md`."""

import struct
import zipfile
import zlib
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

import jaxnets as jn
from jaxnets.cli.main import main
from jaxnets.core import limits

# Users see a warning as a line, and go on.
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("elsewhere")]


def wide_csv():
    Path("x.csv").write_text(("1," * limits.MOST_COLUMNS + "y\n") * 2)
    return "--data=x.csv --target=y"


def huge_image():
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", 13_300, 13_300, 8, 0, 0, 0, 0), b"IDAT")
    framed = (struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks)
    content = b"\x89PNG\r\n\x1a\n" + b"".join(framed)
    for name in ("a", "b"):
        Path("x", name).mkdir(parents=True)
        Path("x", name, "1.png").write_bytes(content)
    return "--data=x --test=0 --validation=0"


def huge_archive(name):
    with zipfile.ZipFile(name, "w") as archive:
        for member in ("x.npy", "y.npy"):
            archive.writestr(member, "")
        archive.infolist()[0].file_size = 10**13
    return f"--data={name}" + " --target=y" * name.endswith("xlsx")


def long_parquet():
    pyarrow.parquet.write_table(pa.table({"y": [1] * 77}), "x.parquet")
    content = Path("x.parquet").read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    # The footer's count of rows, as a varint, goes from 77 to 2**43.
    footer = content[start:-8].replace(b"\x16\x9a\x01", b"\x16" + b"\x80" * 6 + b"\x04", 1)
    Path("x.parquet").write_bytes(content[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1")
    return "--data=x.parquet --target=y"


def far_cell():
    book = openpyxl.Workbook()
    book.active["XFD1048576"] = "y"
    book.save("x.xlsx")
    return "--data=x.xlsx --target=y"


def maze_of_links():
    for depth in range(30):
        Path(f"x{depth}").mkdir()
        for name in ("a", "b"):
            Path(f"x{depth}", name).symlink_to(f"../x{depth + 1}")
    return "--data=x0"


def deep_folder():
    Path(*"x" * 110).mkdir(parents=True)
    return "--data=x"


def flagfile_in_itself():
    Path("x").write_text("--flagfile=x\n" * 2)
    return "--flagfile=x"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (wide_csv, "250,001 columns"),
        (huge_image, "limit of 175,000,000 pixels"),
        (lambda: huge_archive("x.npz"), "unpack to 10,000.0 GB"),
        (lambda: huge_archive("x.xlsx"), "unpack to 10,000.0 GB"),
        (long_parquet, "unpack to 8,796.1 GB"),
        (far_cell, "17,179,869,184 cells"),
        (maze_of_links, "101 paths"),
        (deep_folder, "101 levels"),
        (flagfile_in_itself, "include itself"),
        (lambda: "--image_size=100000", "limit of 8,192"),
        (lambda: "--lr=log:1:2:1000000000", "2 to 10,000"),
        (lambda: "--hidden=lin:1:1e4:10000 --dropout=lin:0:0.5:10000", "100,000,000 settings"),
        (lambda: "--data=xor --seeds=10000001", "10,000,001 members"),
        (lambda: "--model=cnn --kernel=101", "10,201 pixels"),
        (lambda: "--data=xor --model=tdnn --taps=70000", "70,000 taps"),
        (lambda: "--lr=log:1e-300:1e300:3", "too wide"),
        (lambda: "--epochs=2147483648", "to 2,147,483,646"),
    ],
)
def test_each_limit_is_a_refusal(make, message, capsys):
    assert main(["train", *make().split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_repeated_text_in_parquet_counts_in_full(kind, monkeypatch):
    table = pa.table({"a.b": pa.array(["a" * 1000, None] * 100, kind), "delta": ["p", "q"] * 100})
    encodings = {"use_dictionary": ["a.b"], "column_encoding": {"delta": "DELTA_BYTE_ARRAY"}}
    pyarrow.parquet.write_table(table, "x.parquet", row_group_size=50, **encodings)
    monkeypatch.setattr(limits, "host_memory_bytes", lambda: 100 * 1000)
    assert jn.data.read_table("x.parquet").shape == (200, 2)
    monkeypatch.setattr(limits, "host_memory_bytes", lambda: 100 * 1000 - 1)
    with pytest.raises(jn.SetupError, match=r"would unpack to .* container"):
        jn.data.read_table("x.parquet")
