"""`jaxnets predict`."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jaxnets
from jaxnets.cli.arguments import read_flags
from jaxnets.config import flags, trust
from jaxnets.core.errors import SetupError

_TEXTS = {
    "data": "a table, an .npz file, an image or a folder of them, a built-in name, or tfds:NAME",
    "out": "the .csv file to write; else standard output",
    "copy": "columns of the table to copy, such as an id, with commas between",
    "split": "train, val or test, of data that comes in splits; else all of them",
    "data_dir": flags.DATA["data_dir"].help,
    "model": "your own module:factory again, if the run has one",
    "loss": "your own module:function again, if the run has one",
}
_NUMBERS = {"seed": "predict with this seed alone", "fold": "predict with this fold's members alone"}
_SWITCHES = {
    "probabilities": "add a column for each class",
    "spread": "add the standard deviation over members",
}
_READING = (*flags.TABLE_FILE, "missing")
_OF_SETTINGS = [
    name
    for section in (flags.MODEL, flags.LOSS, flags.OPTIMIZER, flags.SCHEDULE, flags.DISTORTION, flags.TRAINING)
    for name in section
    if name not in _TEXTS
]


def usage() -> str:
    lines = [
        "jaxnets predict DIR --data=FILE [--out=FILE.csv] [flags]",
        "",
        "Writes a row of CSV for each input, from the ensemble of the setting that is best on validation data.",
        "To choose another, give the values of the flags that were swept, as in --lr=0.01 --hidden=64x32.",
        f"A table takes the flags of train for reading: {', '.join(_READING)}.",
        "",
    ]
    return "\n".join(lines + [f"  --{name:<15} {meaning}" for name, meaning in (_TEXTS | _NUMBERS | _SWITCHES).items()])


def run(args: Sequence[str]) -> None:
    directories, values = read_flags(
        "predict", args, [*_TEXTS, *_READING, *_OF_SETTINGS], numbers=_NUMBERS, switches=_SWITCHES
    )
    if len(directories) != 1 or not values.get("data"):
        raise SetupError("predict needs one run directory and --data; write jaxnets predict DIR --data=FILE")
    if "out" in values:
        trust.refuse_link(values["out"], directories)
    values |= {name: flags.parse(name, values[name]) for name in _READING if name in values}
    setting = {name: flags.parse(name, values.pop(name)) for name in _OF_SETTINGS if name in values}

    jaxnets.enable_compilation_cache()
    if "out" in values:
        jaxnets.predict(directories[0], setting=setting, **values)
        return
    with tempfile.TemporaryDirectory() as folder:
        jaxnets.predict(directories[0], setting=setting, out=Path(folder, "predictions.csv"), **values)
        # As bytes, so that it is UTF-8 whatever the terminal's encoding.
        with Path(folder, "predictions.csv").open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
