"""Other people's files run no code, and lead no writing astray."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pooch
import pytest
import tensorflow_datasets as tfds
from guard_samples import PICTURE, X, Y
from PIL import Image
from specimens import FIXTURES

import jaxnets as jn
from jaxnets.cli.arguments import read_values
from jaxnets.cli.main import main
from jaxnets.config import trust
from jaxnets.data.catalogue import Entry
from jaxnets.report import page

# Users see a warning as a line, and go on.
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("elsewhere")]


@pytest.mark.parametrize(
    "line",
    [
        "--model=planted:f",
        "-model  'mlp,planted:f'  # why",
        "--loss\nplanted:f",
        "--metrics=top2_error,f=planted:f",
        "--out=/elsewhere",
        "--coordinator=theirs",
        "--processes=2",
        "--resume",
    ],
)
def test_a_runs_flags_neither_import_nor_choose_where_to_write(line):
    Path("run").mkdir()
    for name in ("mine", "run/config.flags", "run/other"):
        Path(name).write_text(line)
    Path("copy").write_text(f"{trust.HEADER}\n{line}")
    Path("link").symlink_to("run/config.flags")
    Path("outer").write_text("--flagfile run/config.flags")
    Path("config.flags").write_text("--flagfile=run/other")
    meant = read_values(["--flagfile=mine"])
    for name in ("run/config.flags", "copy", "link", "outer", "config.flags"):
        with pytest.raises(jn.SetupError, match="a run's own flags"):
            read_values([f"--flagfile={name}"])
        for order in (1, -1):
            assert meant.items() <= read_values([f"--flagfile={name}", "--flagfile=mine"][::order]).items()


@pytest.fixture
def their_run(monkeypatch):
    monkeypatch.setattr(page, "galleries", lambda run: {})
    Path("precious.csv").write_text("mine")
    yield Path(shutil.copytree(FIXTURES / "format3", "run"))
    assert Path("precious.csv").read_text() == "mine"


def test_no_command_writes_through_a_link_in_a_run(their_run, capsys):
    for name in ("report.html", "summary.csv"):
        (their_run / name).symlink_to("../precious.csv")
    (their_run / "tables").symlink_to("..")
    for line in (
        "report run",
        "report run --out=page.html --csv=run",
        "report run --out=page.html --latex=run/tables/new",
        "compare run --out=run/summary.csv",
        f"predict run --data={FIXTURES / 'format3.csv'} --out=run/summary.csv",
    ):
        assert (main(line.split()), "is a link" in capsys.readouterr().err) == (2, True)


def test_a_manifest_cannot_hide_code_or_a_pipe_in_a_run(their_run):
    manifest = json.loads((their_run / "run.json").read_text())
    manifest["settings"][1]["model"] = ["x/json:loads,planted:f,"]
    (their_run / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(jn.SetupError, match="its settings is missing or of the wrong form"):
        jn.load(their_run).best()
    (their_run / "members.csv").unlink()
    os.mkfifo(their_run / "members.csv")
    with pytest.raises(jn.SetupError, match="a pipe or a device"):
        jn.load(their_run)


@pytest.mark.parametrize("where", ["config.flags", "checkpoints/config.flags"])
def test_resuming_imports_nothing_unasked(where, capsys):
    Path("run", where).parent.mkdir(parents=True)
    Path("run", where).write_text("--data=xor\n--model=planted:f")
    assert main(["train", "--resume", "--out=run"]) == 2
    assert "name it again at the end of the command line: --model=planted:f" in capsys.readouterr().err


def test_a_runs_data_folder_is_read_but_never_filled(prepared):
    Path("theirs").mkdir()
    for data, folder, is_used in (
        ("mnist", "theirs", False),
        ("tfds:own", "theirs", False),
        ("tfds:own", prepared, True),
    ):
        Path("config.flags").write_text(f"--data={data}\n--data_dir={folder}")
        assert read_values(["--flagfile=config.flags"]).get("data_dir") == (str(folder) if is_used else None)
        assert read_values(["--data_dir=mine", "--flagfile=config.flags"])["data_dir"] == (
            str(folder) if is_used else "mine"
        )
    assert not list(Path("theirs").iterdir())


def test_a_replay_reads_its_named_set_once(monkeypatch):
    reads = []
    monkeypatch.setitem(jn.data.DATA_SETS, "own", Entry("", lambda folder: reads.append(folder) or {"x": X, "y": Y}))
    Path("config.flags").write_text("--data=own\n--data_dir=.")
    values = read_values(["--flagfile=config.flags"])
    for count in (1, 2):
        jn.data.load(**values)
        assert len(reads) == count


def test_predict_downloads_to_the_users_own_folder(their_run, monkeypatch):
    def offline(*_, **__):
        raise OSError

    monkeypatch.setattr(pooch, "retrieve", offline)
    monkeypatch.setenv("JAXNETS_DATA", "mine")
    with (their_run / "config.flags").open("a") as file:
        file.write("--data_dir=run\n")
    with pytest.raises(jn.SetupError, match="put the file in mine"):
        jn.predict(their_run, "mnist")


class Planted:
    def __reduce__(self):
        return __import__, ("planted",)


def test_an_archive_is_neither_unpickled_nor_unpacked():
    Path("in").mkdir()
    np.savez("in/pickled.npz", x=X, y=np.array([Planted()] * 24))
    with pytest.raises(jn.SetupError, match="Python objects"):
        jn.data.load("in/pickled.npz")
    np.savez("in/escaping.npz", x=X, y=Y, **{"../escaped": Y})
    assert len(jn.data.load("in/escaping.npz").x) == 24
    assert not [*Path().rglob("escaped*"), *Path("..").glob("escaped*")]


def test_a_tfds_folder_imports_nothing(prepared):
    for file in Path(shutil.copytree(prepared, "sets")).rglob("*.json"):
        file.write_text(file.read_text().replace("tensorflow_datasets.core.features.image_feature", "planted"))
    with pytest.raises(jn.SetupError, match="names the code planted"):
        jn.data.load("tfds:own", data_dir="sets")


def test_a_tfds_name_fetches_no_code(monkeypatch):
    monkeypatch.setattr(tfds, "builder", None)
    with pytest.raises(jn.SetupError, match="community set"):
        jn.data.load("tfds:someone:own", data_dir=".")


@pytest.mark.parametrize("name", ["a.csv", "a.npz", "a.xlsx", "a.parquet", "a/b/c.png", "config.flags", "edges"])
def test_a_pipe_is_not_waited_for(name, capsys):
    for folder in ("a/b", "a/c"):
        Path(folder).mkdir(parents=True)
        Image.fromarray(PICTURE).save(f"{folder}/1.png")
    os.mkfifo(name)
    special = {"config.flags": "--flagfile=config.flags", "edges": "--model=dag --edges=edges --data=xor"}
    assert (
        main(["summary", *special.get(name, f"--data={name.partition('/')[0]} --test=0 --validation=0").split()]) == 2
    )
    assert "a pipe or a device" in capsys.readouterr().err
