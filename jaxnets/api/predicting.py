"""`predict`: from a run and new data to a table of predictions."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.core.errors import SetupError
from jaxnets.core.naming import IN_PYTHON
from jaxnets.data.coding import Coding
from jaxnets.data.new_inputs import NewRows, read_new
from jaxnets.data.sequences import real_steps
from jaxnets.report.export import write_csv
from jaxnets.run.ensemble import Ensemble
from jaxnets.run.results import Run, load
from jaxnets.store.matching import flag_values
from jaxnets.store.record import Record


def predict(
    run: Run | str | os.PathLike[str],
    data: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    setting: Mapping[str, Any] | None = None,
    seed: int | None = None,
    fold: int | None = None,
    probabilities: bool = False,
    spread: bool = False,
    copy: str | Sequence[str] = (),
    split: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    model: Any = None,
    loss: Any = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row for each input, with its `prediction` in the user's own labels or units.

    Args:
        run: A `Run`, or its directory.
        data: What `data.load` takes, or one image, a DataFrame or an array. Targets are not needed.
        out: A CSV file to write as well. It is replaced only once the new one is whole.
        setting: The swept options of the setting to use; else it is the best on validation data.
        seed: Use this seed's members alone. Likewise `fold`.
        probabilities: Add a column for each class.
        spread: Add the members' standard deviation: of a number, or of the predicted class's output.
        copy: Columns of a table to put first, such as an id.
        split: "train", "val" or "test", of data that comes in splits; else all of them.
        data_dir: Where named sets are found.
        model: With a directory, the user's own model again, as `load` takes it. Likewise `loss`.
        reading: For a table that leaves something open, the options of `data.from_table`, such as `sheet`.
    """
    if isinstance(run, Run) and (model is not None or loss is not None):
        raise SetupError("model and loss would be ignored, as the run is open already; drop them, or give a directory")
    run = run if isinstance(run, Run) else load(run, model=model, loss=loss)
    record = run.record
    path = None if out is None else _safe_path(out, data, record)
    ensemble = _choose(run, dict(setting or {}), {"model": model, "loss": loss}, seed, fold)
    if probabilities and not ensemble.loss.gives_probabilities:
        raise SetupError(f"this run's loss={ensemble.loss.name} gives no probabilities; drop probabilities")
    if spread and len(ensemble.healthy) == 1:
        raise SetupError("one member has no spread; drop spread, or predict with several seeds")
    trained = flag_values(record.flagfile)
    parts = read_new(data, record.coding, trained, split=split, copy=copy, data_dir=data_dir, **reading)
    names = _output_names(record.coding, trained)
    tables = [_table(ensemble, part, names, probabilities, spread) for part in parts]
    table = pd.concat(tables, ignore_index=True)
    if path is not None:
        _replace(path, table)
    return table


def _choose(run: Run, setting: dict[str, Any], parts: dict[str, Any], seed: int | None, fold: int | None) -> Ensemble:
    """A model or loss that is named also chooses, if the run has several."""
    for kind, name in parts.items():
        nameable = {one[kind] for one in run.record.settings if not one[kind].startswith(IN_PYTHON)}
        if isinstance(name, str) and nameable and {one[kind] for one in run.record.settings} != {name}:
            setting.setdefault(kind, name)
    try:
        ensemble = run.select(**setting) if setting else run.best()
    except SetupError as error:
        remedy = re.sub(r"load\(directory, (\w+)='(.*)'\)", r"--\1=\2", str(error))
        raise SetupError(remedy) from error.__cause__
    ensemble = ensemble if fold is None else ensemble.fold(fold)
    return ensemble if seed is None else ensemble.member(seed)


def _output_names(coding: Coding, trained: Mapping[str, str]) -> list[str]:
    """What follows `prediction` in each output's column. A forecast's outputs go time by time."""
    horizon = int(trained.get("horizon", 1))
    count = 1 if coding.targets.task.kind == "multiclass" else coding.targets.task.outputs // horizon
    # A series keeps its names only in flags, where a comma before a space is part of a name.
    known = (
        coding.columns.targets
        if coding.columns
        else re.split(",(?! )", trained.get("target", trained.get("columns", "")))
    )
    targets = [""] if count == 1 else [f"_{name}" for name in (known if len(known) == count else range(count))]
    return [name + f"_ahead{step + 1}" * (horizon > 1) for step in range(horizon) for name in targets]


def _table(ensemble: Ensemble, part: NewRows, names: list[str], probabilities: bool, spread: bool) -> pd.DataFrame:
    targets, inputs, keys = ensemble.coding.targets, ensemble.inputs(part.x), part.keys
    mean, deviation = ensemble.moments(inputs)
    if targets.task.per_step:
        assert inputs.lengths is not None
        example, step = np.nonzero(real_steps(inputs.lengths, mean.shape[1]))
        mean, deviation = mean[example, step], deviation[example, step]
        keys = {name: key[example] for name, key in keys.items()} | {"sequence": example, "step": step}
    if not (is_finite := np.isfinite(mean).all(1)).all():
        raise SetupError(
            f"the outputs overflow for row {is_finite.argmin() + 1:,} ({(~is_finite).sum():,} in all), "
            "whose inputs are far from those of training; correct or remove it"
        )

    def named(stem: str, suffixes: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
        return {stem + end: column for end, column in zip(suffixes, values.reshape(len(values), -1).T, strict=True)}

    columns = named("prediction", names, targets.decode(mean))
    if probabilities:
        classes = names if len(names) > 1 else [f"_{label}" for label in targets.classes]
        columns |= named("probability", classes, np.hstack([1 - mean, mean]) if mean.shape[1] == 1 else mean)
    if spread:
        is_choice = targets.task.kind == "multiclass"
        columns |= named("spread", names, deviation[np.arange(len(mean)), mean.argmax(1)] if is_choice else deviation)
    if taken := keys.keys() & columns.keys():
        raise SetupError(f"the copied column {min(taken)!r} has the name of a result; rename it, or do not copy it")
    return pd.DataFrame(keys | columns)


def _safe_path(out: str | os.PathLike[str], data: Any, record: Record) -> Path:
    """With links followed. As it must end in .csv, the only file of a run that it could be is the members' table."""
    path = Path(os.path.realpath(Path(out).expanduser()))
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise SetupError(f"out={out} is not a .csv file; name one, as in predictions.csv")
    if path.exists():
        taken = {"the data to predict": data, "the run's training data": record.data["name"]}
        if path.with_name("run.json").exists():
            taken["part of a run"] = path.with_name("members.csv")
        for role, other in taken.items():
            if (
                isinstance(other, str | os.PathLike)
                and (file := Path(other).expanduser()).exists()
                and path.samefile(file)
            ):
                raise SetupError(f"out={out} is {role}; choose another file")
    return path


def _replace(path: Path, table: pd.DataFrame) -> None:
    draft = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        write_csv(table, draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except SetupError as error:
        raise SetupError(str(error).replace(str(draft), str(path))) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
