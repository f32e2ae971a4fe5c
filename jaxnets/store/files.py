"""The files of a run directory. `docs/runs.md` describes the format."""

import contextlib
import dataclasses
import io
import itertools
import json
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.core import limits
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Task
from jaxnets.core.results import COLUMNS, SPLITS, Assessment, Results, States
from jaxnets.data.coding import Coding
from jaxnets.data.scaling import Scaler
from jaxnets.data.tabular.columns import Columns
from jaxnets.data.targets import Targets
from jaxnets.store import arrays as npz
from jaxnets.store import soundness
from jaxnets.store.record import Record

FORMAT_VERSION = 4
# What each format added to the manifest, with the values that hold for every run before it.
_ADDED: dict[str, Any] = {"sequences": None, "per_step": False, "metrics": []}
_ADDED |= {"folds": 1, "columns": None, "assessed_split": None, "finished": True}
FLAGS, STATES, MANIFEST = "config.flags", "states.npz", "run.json"
_MEMBERS, _CURVES, _WEIGHTS = "members.csv", "curves.npz", "weights.npz"
_SCALING, _ASSESSMENT = "scaling.npz", "assessment.npz"
#: The manifest is last, so that it is also the last to be put in place.
NAMES = (FLAGS, _MEMBERS, _CURVES, _WEIGHTS, _SCALING, _ASSESSMENT, STATES, MANIFEST)
# A checkpoint's table, as a million rows of text would take too long.
_QUICK_MEMBERS = "members.npz"
_SIDES = ("input", "target")
#: What reading a damaged file can raise.
DAMAGE: tuple[type[Exception], ...] = (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError)
DAMAGE += (OverflowError, RuntimeError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


def write_flags(path: Path, flagfile: str) -> None:
    path.write_text(flagfile, encoding="utf-8", errors="surrogateescape")


def write(path: Path, record: Record) -> None:
    results, coding = record.results, record.coding
    write_flags(path / FLAGS, record.flagfile)
    if not record.is_finished:
        _save(path / _QUICK_MEMBERS, results.columns | {"status": results.columns["status"].astype(bytes)})
    else:
        record.members_table().to_csv(path / _MEMBERS, index=False, lineterminator="\n")
    _save(path / _CURVES, {"epoch": results.recorded_epochs, **results.curves})
    _save(
        path / _WEIGHTS,
        {f"{number}/{name}": array for number, arrays in enumerate(results.weights) for name, array in arrays.items()},
    )
    _save(path / _SCALING, _scaling_arrays(record))
    if record.assessment:
        arrays = {name: value for name, value in vars(record.assessment).items() if isinstance(value, np.ndarray)}
        _save(path / _ASSESSMENT, arrays | record.assessment.ensemble_errors)
    manifest = {
        "format_version": FORMAT_VERSION,
        "finished": record.is_finished,
        "versions": record.versions,
        "precision": record.precision,
        **results.facts,
        "data": record.data,
        "input_shape": coding.input_shape,
        "input_names": coding.input_names,
        "columns": coding.columns and coding.columns.to_json(),
        "task": coding.targets.task.kind,
        "outputs": coding.targets.task.outputs,
        "classes": coding.targets.classes,
        "sequences": coding.sequences,
        "per_step": coding.targets.task.per_step,
        "metrics": results.metrics,
        "first_seed": record.seeds.start,
        "seeds": len(record.seeds),
        "folds": record.folds,
        "assessed_split": record.assessment and record.assessment.split,
        "swept": record.swept,
        "settings": record.settings,
    }
    (path / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def write_states(path: Path, states: Iterable[States]) -> None:
    pieces = ({"members": piece.members, **piece.arrays} for piece in states)
    npz.save(path, ((f"{at}/{name}", array) for at, piece in enumerate(pieces) for name, array in piece.items()))


def read_states(path: Path) -> Iterator[States]:
    """Formats 1 to 3 have none, and users may delete them."""
    with blamed_on_damage(path):
        for _, named in itertools.groupby(npz.each(path) if path.exists() else (), lambda one: one[0].split("/")[0]):
            arrays = {key.partition("/")[2]: array for key, array in named}
            yield States(arrays.pop("members"), arrays)


def require_known(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise SetupError(f"{path} is in the newer run format {version}; upgrade jaxnets to open it")


@contextlib.contextmanager
def blamed_on_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except SetupError:
        raise
    except DAMAGE as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise SetupError(f"the run in {path} is damaged ({reason}); restore it from a copy") from None


def read(path: Path, locate: Callable[[str], Path]) -> Record:
    """`locate` gives the place of each file of the run at `path`."""
    for name in (*NAMES, _QUICK_MEMBERS):
        limits.require_ordinary(locate(name))
    manifest = _ADDED | json.loads(locate(MANIFEST).read_bytes())
    require_known(manifest.pop("format_version"), path)
    soundness.require_form(manifest)
    take = manifest.pop
    settings, first_seed, scaling = take("settings"), take("first_seed"), npz.load(locate(_SCALING))
    seeds = range(first_seed, first_seed + take("seeds"))
    coding = Coding(
        tuple(take("input_shape")),
        tuple(take("input_names")),
        Targets(Task(take("task"), take("outputs"), take("per_step")), tuple(take("classes"))),
        _scaler(scaling, "input"),
        _scaler(scaling, "target"),
        take("sequences"),
        None if (table := take("columns")) is None else Columns.from_json(table),
    )
    weights: list[dict[str, np.ndarray]] = [{} for _ in settings]
    for key, array in npz.load(locate(_WEIGHTS)).items():
        number, name = key.split("/", 1)
        weights[int(number)][name] = array
    is_checkpoint, curves = not take("finished"), npz.load(locate(_CURVES))
    members: Any = npz.load(locate(_QUICK_MEMBERS)) if is_checkpoint else _table(locate(_MEMBERS))
    types = COLUMNS | {f"{split}_{name}": float for name in take("metrics") for split in SPLITS}
    columns: dict[str, np.ndarray] = {
        name: np.asarray(members[name] if is_checkpoint else members[name].replace("", "nan")).astype(dtype)
        for name, dtype in types.items()
    }
    record = Record(
        settings,
        take("swept"),
        seeds,
        take("precision"),
        take("data"),
        coding,
        locate(FLAGS).read_text(encoding="utf-8", errors="surrogateescape"),
        take("versions"),
        take("folds"),
        _codings(scaling, coding),
        assessment=_assessment(locate(_ASSESSMENT), take("assessed_split")),
        results=Results(columns, weights, curves.pop("epoch"), curves, facts=manifest),
        is_finished=not is_checkpoint,
    )
    if not is_checkpoint:
        _require_order(members, record)
        soundness.require_agreement(record)
    return record


def _scaling_arrays(record: Record) -> dict[str, np.ndarray]:
    """The shared scalers; and where members have their own, a row for each view of the data, and who has which."""

    def named(coding: Coding) -> dict[str, np.ndarray]:
        scalers = {side: getattr(coding, f"{side}_scaler")._asdict() for side in _SIDES}
        return {f"{side}_{name}": one for side in _SIDES for name, one in scalers[side].items() if one is not None}

    arrays, views = named(record.coding), {id(coding): named(coding) for coding in record.codings}
    if not views:
        return arrays
    numbers = {key: number for number, key in enumerate(views)}
    stacked = {f"view_{name}": np.array([view[name] for view in views.values()]) for name in arrays}
    return arrays | stacked | {"member_view": np.array([numbers[id(coding)] for coding in record.codings])}


def _scaler(arrays: dict[str, np.ndarray], side: str, view: Any = ...) -> Scaler:
    return Scaler(**{name: arrays[f"{side}_{name}"][view] for name in Scaler._fields if f"{side}_{name}" in arrays})


def _codings(arrays: dict[str, np.ndarray], shared: Coding) -> tuple[Coding, ...]:
    views = [
        dataclasses.replace(
            shared, input_scaler=_scaler(arrays, "view_input", view), target_scaler=_scaler(arrays, "view_target", view)
        )
        for view in range(len(arrays.get("view_input_mean", ())))
    ]
    return tuple(views[view] for view in arrays.get("member_view", ()))


def _assessment(path: Path, split: str | None) -> Assessment | None:
    if split is None:
        return None
    arrays = npz.load(path)
    return Assessment({name: arrays.pop(name) for name in SPLITS if name in arrays}, split, **arrays)


def _require_order(members: pd.DataFrame, record: Record) -> None:
    """Rows meet their weights by position, so a table that was sorted and saved again must not be trusted."""
    if len(members) != len(record.settings) * len(record.seeds) * record.folds:
        raise ValueError(f"{_MEMBERS} has gained or lost rows")
    keys = record.members_table().drop(columns=list(record.results.columns))
    written = _table(io.StringIO(keys.to_csv(index=False)))
    if not members[keys.columns].equals(written):
        raise ValueError(f"the rows of {_MEMBERS} have been sorted or edited")


def _table(source: Path | io.StringIO) -> pd.DataFrame:
    """As text, because Python's own `float` reads every number back to the last bit."""
    return pd.read_csv(source, dtype=object, keep_default_na=False)


def _save(path: Path, arrays: dict[str, Any]) -> None:
    npz.save(path, ((name, np.asarray(array)) for name, array in arrays.items()))
