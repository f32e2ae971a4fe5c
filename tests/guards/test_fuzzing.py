"""Random input is accepted or refused in one line. `JAXNETS_FUZZ=30` tries thirty times as much of it."""

import contextlib
import gzip
import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from guard_samples import PICTURE, X, Y
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from specimens import FIXTURES

import jaxnets as jn
from jaxnets.cli.arguments import read_values
from jaxnets.cli.main import main
from jaxnets.config import flags
from jaxnets.core import limits
from jaxnets.data import idx, pixels
from jaxnets.data.tabular import text
from jaxnets.engine.population import Population
from jaxnets.models.adapters import argument_names
from jaxnets.report import page
from jaxnets.rules.schedules import SCHEDULES

# Users see a warning as a line, and go on.
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("elsewhere")]
FRAME = pd.DataFrame({"a": X[:, 0].round(2), "b": list("pqrs") * 6, "c": pd.date_range("2020", periods=24), "y": Y})


def fuzz(examples):
    """An example that takes 20 s counts as a hang. Damage is drawn from a seed, which shrinking cannot simplify."""
    more = int(os.environ.get("JAXNETS_FUZZ", "1"))
    return settings(
        max_examples=examples * more, deadline=20_000, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )


def attempt(read, *args, **options):
    """Success or a refusal will do."""
    with contextlib.suppress(jn.SetupError):
        return read(*args, **options)


NUMBERS = ["0", "1", "2", "3", "7", "0.5", "0.999", "1e-300", "1e30", "70000", "2147483646", "2,3", "lin:1:3:2"]
ODD = ["", "-1", "nan", "inf", "1e400", "4294967296", "9" * 5000, ",", "~nobody_at_all", "\u00b2", "\udc80", "-", "x"]
ODD += ["lin:0:5e-324:3", "log:1e-300:1e300:3", "lin:-1e308:1e308:3", "a" * 300, "(", "\\", "y", "a,b", "1x1", "a=1"]
DATA_OF = dict.fromkeys(("cnn", "lenet5", "alexnet"), "images.npz") | dict.fromkeys(("tdnn", "rnn"), "steps.npz")
DATA_OF |= {"dag": "xor --edges=a>h,b>h,h>y", "perceptron": "xor"}
TABLE = "--data=table.csv --target=y"
# Each command that works, with the flags that it takes. Any other flag would only be refused as ignored.
STARTS = {
    **{
        f"--model={name} --data={DATA_OF.get(name, 'encoder')}": [*argument_names(factory), "tie"]
        for name, factory in jn.models.MODELS.items()
    },
    **{
        f"--data=xor --{kind}={name}": argument_names(factory)
        for kind, factories in (
            ("optimizer", jn.rules.OPTIMIZERS),
            ("loss", jn.objectives.LOSSES),
            ("schedule", SCHEDULES),
        )
        for name, factory in factories.items()
    },
    TABLE: flags.TABLE,
    f"{TABLE} --categorical=y": flags.DATA,
    f"{TABLE} --lr=0.1,0.2": flags.TRAINING | flags.SEARCH,
    f"{TABLE} --hidden=2,3": flags.RUN,
    "--data=images.npz --model=linear": flags.DISTORTION,
    **{f"--data={data}": flags.SECTIONS["Data"] for data in ("images.npz", "steps.npz", "series.npz --window=3")},
}
# These download, or write outside the working directory.
UNTRIED = {"data", "data_dir", "out", "resume"}


def values_for(name):
    """Mostly numbers, or the words of the flag's own help, which its choices are among."""
    flag = flags.FLAGS[name]
    words = [word.strip(",;:()") for word in flag.help.split() if ":" not in word]
    plausible = words if flag.kind in (flags.NAME, flags.CHOICE, flags.TEXT) else NUMBERS
    plausible = [*NUMBERS, "2x3", "3x1x2"] if flag.kind in (flags.SIZES, flags.WIDTHS) else plausible
    return [*"abcy", "2", *words[-2:]] if name in flags.TABLE and flag.kind is flags.TEXT else plausible


@st.composite
def command_lines(draw):
    random = draw(st.randoms(use_true_random=True))
    start = random.choice(list(STARTS))
    names = [name for name in STARTS[start] if name in flags.FLAGS.keys() - UNTRIED]
    chosen = random.choices(names, k=random.choice([1, 1, 2])) if names else []
    values = [random.choice(values_for(name) if random.random() < 0.75 else ODD + NUMBERS) for name in chosen]
    return [*start.split(), *map("--{}={}".format, chosen, values, strict=True)]


class CheckedError(Exception):
    """The flags passed every check."""


@pytest.fixture
def up_to_compiling(monkeypatch):
    def stop(*_, **__):
        raise CheckedError

    monkeypatch.setattr(Population, "__init__", stop)
    FRAME.to_csv("table.csv", index=False)
    np.savez("images.npz", x=np.resize(PICTURE, (24, 28, 28, 1)), y=Y)
    np.savez("steps.npz", x=np.resize(X, (24, 5, 2)), y=X, lengths=Y + 3)
    np.savez("series.npz", x=X)


@fuzz(60)
@given(command_lines())
def test_any_flags_are_accepted_or_refused_in_one_line(up_to_compiling, line):
    with contextlib.suppress(CheckedError), contextlib.redirect_stderr(io.StringIO()) as said:
        assert main(["train", *line]) == 2
        assert said.getvalue().splitlines()[-1].startswith("jaxnets: error: ")


@st.composite
def damaged(draw, content, pieces=()):
    """With a few bytes changed, dropped or put in, or cut short."""
    content, random = bytearray(content), draw(st.randoms(use_true_random=True))
    for _ in range(random.choice([1, 1, 2, 5])):
        place, span = random.randrange(len(content) + 1), random.choice([1, 1, 2, 4])
        new = random.choice([random.randbytes(span), b"\xff" * span, bytes(span), *pieces])
        end = random.choice([place + len(new)] * 6 + [place, place + span, len(content)])
        content[place:end] = new
    return bytes(content)


WORDS = [
    "",
    " ",
    "\n",
    "\r",
    "\t",
    '"',
    "'",
    ",",
    ";",
    "=",
    "#",
    "-",
    "--",
    ">",
    "\ufeff",
    "\u2028",
    "\u00e9",
    "9" * 30,
]
PIECES = [word.encode() for word in WORDS]


@fuzz(50)
@given(damaged((FIXTURES / "format3/config.flags").read_bytes(), [*PIECES, b"\n--flagfile=", b"\n--flagfile=x\n"]))
def test_any_flagfile_is_read_or_refused(content):
    Path("x").write_bytes(content)
    attempt(read_values, ["--flagfile=x"])


def test_text_that_is_no_unicode_is_refused():
    np.savez("x.npz", x=X, y=(Y + 2**30).astype("<u4").view("<U1"))
    with pytest.raises(jn.SetupError, match="cannot be read"):
        jn.data.load("x.npz")
    with pytest.raises(jn.SetupError, match="not UTF-8"):
        jn.data.from_table(FRAME, "y", missing="\udc80")


@fuzz(50)
@given(damaged(b"# net\nsource,target\nx1,h\nx2,h\nh,y\nx1 -> g -> y\n", PIECES))
def test_any_file_of_edges_is_read_or_refused(content):
    Path("x").write_bytes(content)
    attempt(jn.models.dag, "x")


def test_long_runs_of_one_character_take_linear_time():
    """In quadratic time, each would take an hour."""
    Path("x").write_text(f"--target=a{' ' * 10**6}b\n--tie{' ' * 10**6}b")
    assert read_values(["--flagfile=x"])["tie"] == "b"
    assert jn.models.dag(f"a{'-' * 10**6}b>c").edges.endswith("b>c")


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def with_member_damaged(content, pieces):
    """An archive's checksums would stop plain damage before it met the parser."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if "docProps" not in name}

    def packed(name, changed):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for each, one in (members | {name: changed}).items():
                archive.writestr(each, one)
        return file.getvalue()

    names = st.sampled_from([name for name in members if "theme" not in name])
    return names.flatmap(lambda name: st.builds(packed, st.just(name), damaged(members[name], pieces)))


DIGITS = [b"9", b"0", b"99999999", b"-", b"Z"]
TABLES = {
    "csv": damaged(FRAME.to_csv(index=False).encode(), PIECES),
    "txt": damaged(FRAME.to_csv(index=False, sep="\t").encode("utf-16"), PIECES),
    "parquet": damaged(saved(lambda file: FRAME.to_parquet(file, compression=None))),
    "xlsx": with_member_damaged(saved(lambda file: FRAME.to_excel(file, index=False)), DIGITS),
    "npz": with_member_damaged(saved(lambda file: np.savez(file, x=X[:6], y=Y[:6].astype(str))), DIGITS),
}


@pytest.mark.parametrize("suffix", TABLES)
@fuzz(25)
@given(data=st.data(), head=st.sampled_from([text.HEAD_BYTES, 100]))
def test_any_damaged_file_is_read_or_refused(monkeypatch, suffix, data, head):
    monkeypatch.setattr(text, "HEAD_BYTES", head)
    Path(f"x.{suffix}").write_bytes(data.draw(TABLES[suffix]))
    attempt(jn.data.load, f"x.{suffix}", target=None if suffix == "npz" else "y")


CELLS = ["", "1", "2", "0.5", "1,5", "1e999", "-1e308", "1e308", "NA", "yes", "no", "a", "5%", "$3", "(4)", "total"]
CELLS += ["2020-01-31", "1/2/2020", "31/12/9999", "0000-00-00", "2020-01-01T25:61", "12:30", "9" * 400, "\u0663", "\0"]
ROLES = ["weight", "group", "time", "numeric", "categorical", "ignore", "columns"]


@fuzz(50)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), min_size=3, max_size=3),
    st.integers(0, 14),
    st.dictionaries(st.sampled_from(ROLES), st.sampled_from("aby"), max_size=1),
    st.sampled_from([{}, {}, {"missing_target": "drop"}, {"window": 2}, {"folds": 2}, {"task": "regression"}]),
)
def test_any_cells_are_read_or_refused(columns, rows, roles, options):
    frame = pd.DataFrame(
        {name: np.resize(np.array(one, object), rows) for name, one in zip("aby", columns, strict=True)}
    )
    frame.to_csv("x.csv", index=False)
    attempt(jn.data.read_table, "x.csv")
    if data := attempt(jn.data.load, "x.csv", target="y", **roles, **options):
        attempt(data.coding.new_inputs, frame[::-1])


COLUMNS = [
    *(pa.array(Y, kind) for kind in (pa.int8(), pa.uint64(), pa.time64("us"), pa.duration("ns"))),
    *(pa.array(Y * 2**61, kind) for kind in (pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo"), pa.duration("s"))),
    pa.array((Y * 2**29).astype(np.int32), pa.date32()),
    pa.array(X[:, 0].astype(np.float16)),
    pa.array(Y).cast(pa.decimal256(60, 20)),
    pa.nulls(24),
    pa.nulls(24, pa.timestamp("ms")),
    pa.array(Y > 0, mask=Y > 1),
    pa.array(X.tolist()),
    pa.array([{"a": 1}] * 24),
    *(pa.array([b"\xff" * 16, b"a" * 16] * 12, kind) for kind in (pa.binary(16), pa.large_binary(), pa.binary_view())),
    *(pa.array(FRAME["b"].tolist(), kind) for kind in (pa.large_string(), pa.string_view())),
    pa.array([b"\xff", b"a"] * 12).dictionary_encode(),
    pa.array(["p", None] * 12).dictionary_encode(),
]


@pytest.mark.parametrize("role", [None, "target", *ROLES[:5]])
def test_any_type_of_parquet_column_is_read_or_refused(role):
    for cells in COLUMNS:
        pyarrow.parquet.write_table(pa.table({"a": cells, "b": X[:, 0], "y": Y}), "x.parquet")
        attempt(jn.data.load, "x.parquet", **{"target": "y"} | ({role: "a"} if role else {}))
        attempt(jn.data.read_table, "x.parquet") if role is None else None


TYPES = ["f8", "f8", ">f4", "f2", "g", "i8", "i8", "u1", "u8", "?", "c8", "U2", "S2", "M8[s]", "m8[s]", "V4", "i4,f4"]
SHAPES = st.tuples(st.sampled_from([12, 12, 12, 1, 0]), arrays.array_shapes(min_dims=0, max_dims=3, max_side=3))


@st.composite
def odd_arrays(draw):
    rows, rest = draw(SHAPES)
    values = draw(st.sampled_from([[0, 1], [1, 2, 3], [1], [0.5, np.nan], [1e308, -1e308, 0], [-1, 2**40]]))
    return np.resize(values, draw(st.sampled_from([(rows, *rest)] * 9 + [()]))).astype(draw(st.sampled_from(TYPES)))


@fuzz(80)
@given(
    st.dictionaries(
        st.sampled_from(["x", "y", "x", "y", "lengths", "dy_dx", "directions", "x_test"]), odd_arrays(), max_size=3
    ),
    st.sampled_from(
        [{}, {}, {"labels": "step"}, {"labels": "sequence"}, {"window": 2}, {"image_size": 2}, {"folds": 2}]
    ),
)
def test_any_arrays_are_read_or_refused(odd, options):
    whole = {"x": X[:12], "y": Y[:12]} | odd
    np.savez("x.npz", **whole | ({"y_test": whole["y"]} if "x_test" in odd else {}))
    attempt(jn.data.load, "x.npz", **options)


IMAGE_KINDS = [("PNG", "RGBA"), ("PNG", "P"), ("JPEG", "RGB"), ("PPM", "L"), ("BMP", "RGB"), ("GIF", "P")]
IMAGE_KINDS += [("TIFF", "RGB"), ("WEBP", "RGB")]


def picture(kind, mode):
    return saved(lambda file: Image.fromarray(PICTURE).convert(mode).save(file, kind))


@fuzz(100)
@given(st.one_of([damaged(picture(*kind)) for kind in IMAGE_KINDS]))
def test_any_damaged_image_is_read_or_refused(monkeypatch, content):
    monkeypatch.setattr(limits, "MOST_PIXELS", 10**6)
    Path("x").write_bytes(content)
    pixels.is_image("x")
    attempt(pixels.measure, "x", content)
    attempt(pixels.decode, "x", content, pixels.ImageShape(4, 4, 3))


@fuzz(20)
@given(
    st.dictionaries(
        st.lists(st.sampled_from(["a", "b", "train", "test", "\udc80"]), max_size=3).map(tuple),
        st.sampled_from([None, None, None, ".", "..", "../..", "link", "nowhere"]),
        max_size=6,
    )
)
def test_any_tree_of_images_is_read_or_refused(tmp_path_factory, tree):
    root = tmp_path_factory.mktemp("tree") / "a" / "b"
    for parts, link in {(): "nowhere", **tree}.items():
        root.joinpath(*parts).mkdir(parents=True, exist_ok=True)
        file = root.joinpath(*parts, "1.png" if link is None else "link")
        file.write_bytes(picture("PNG", "L")) if link is None else file.symlink_to(link)
    attempt(jn.data.load, root, test=0, validation=0)


@fuzz(30)
@given(damaged(gzip.compress(bytes(100), mtime=0)))
def test_a_damaged_idx_file_is_refused(content):
    Path("mnist").mkdir(exist_ok=True)
    Path("mnist/train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(jn.SetupError, match="delete it"):
        idx.MNIST(Path())


def with_value_changed(node, random):
    """Of JSON: one value somewhere in it becomes another, of any type."""
    if not (isinstance(node, dict | list) and node) or random.random() < 0.1:
        return random.choice([None, "", "x", "-1", "0", "9" * 12, 0, -1, 2.5, [], {}, ["x"], True])
    key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
    node[key] = with_value_changed(node[key], random)
    if random.random() < 0.05:
        del node[key]
    return node


@fuzz(15)
@given(data=st.data())
def test_any_damaged_tfds_folder_is_read_or_refused(prepared, data):
    shutil.copytree(prepared, "sets", dirs_exist_ok=True)
    file = data.draw(st.sampled_from(sorted(path for path in Path("sets").rglob("*") if path.is_file())))
    if file.suffix == ".json":
        changed = with_value_changed(json.loads(file.read_text()), data.draw(st.randoms(use_true_random=True)))
        file.write_text(json.dumps(changed))
    else:
        file.write_bytes(data.draw(damaged(file.read_bytes())))
    attempt(jn.data.load, "tfds:own", data_dir="sets")


NEW_ROWS = {"format1": np.eye(3), "format2": np.ones((2, 3, 1)), "format3": FIXTURES / "format3.csv"}


def use(directory, rows):
    """What `report`, `compare` and `predict` do, but for the pictures."""
    run = jn.load(directory)
    for read in (page.html, jn.report.tables, jn.compare, jn.Run.curves):
        attempt(read, run)
    return jn.predict(run, rows)


@fuzz(40)
@given(st.randoms(use_true_random=True), st.data())
def test_any_damaged_run_directory_is_read_or_refused(monkeypatch, random, data):
    monkeypatch.setattr(page, "galleries", lambda run: {})
    shutil.rmtree("run", ignore_errors=True)
    name = random.choice(["format1", "format2", "format3", "format3"])
    files = sorted(Path(shutil.copytree(FIXTURES / name, "run")).iterdir())
    file, harm = random.choice(files), random.choice(["value"] * 5 + ["bytes", "inside", "swap"])
    if harm == "value":
        changed = with_value_changed(json.loads(Path("run/run.json").read_text()), random)
        Path("run/run.json").write_text(json.dumps(changed))
    elif harm == "swap":
        shutil.copy(random.choice([*sorted(FIXTURES.glob(f"*/{file.name}")), *files]).resolve(), "other")
        Path("other").replace(file)
    else:
        harmed = with_member_damaged if harm == "inside" and file.suffix == ".npz" else damaged
        file.write_bytes(data.draw(harmed(file.read_bytes(), DIGITS)))
    attempt(use, "run", NEW_ROWS[name])
