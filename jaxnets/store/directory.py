"""What a run directory holds at any moment: a finished run, checkpoints of an unfinished one, or both.

Nothing is changed in place. A finished run is written under `INCOMING`, which is renamed to `STAGED` once it is whole;
from then on it counts, while its files move up one by one.
"""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from jaxnets.core.errors import SetupError
from jaxnets.core.results import States
from jaxnets.store import checkpoints, files
from jaxnets.store.record import Record
from jaxnets.store.unfinished import so_far

CHECKPOINTS, INCOMING, STAGED = "checkpoints", ".incoming", ".staged"


class Stored(NamedTuple):
    record: Record
    #: Read only when they are needed.
    states: Callable[[], Iterator[States]]
    #: The folder of the checkpoint that this is; None for a finished run.
    checkpoint: Path | None = None


def read(directory: str | os.PathLike[str]) -> Record:
    """The finished run, or else what its last checkpoint shows. A writer may be at work meanwhile."""
    path = Path(directory).expanduser()
    while True:
        before = _stamp(path)
        try:
            record = _read(path)
        except SetupError, FileNotFoundError:
            if _stamp(path) == before:
                raise
        else:
            # A checkpoint is never rewritten, so one that could be read is whole.
            if _stamp(path)[0] == before[0]:
                return record


def latest(path: Path) -> Stored | None:
    """What training would go on from."""
    return _last_checkpoint(path) or finished(path)


def finished(path: Path) -> Stored | None:
    locate = functools.partial(_located, path)
    if not locate(files.MANIFEST).is_file():
        return None
    with files.blamed_on_damage(path):
        return Stored(files.read(path, locate), lambda: files.read_states(locate(files.STATES)))


def flagfile_of(directory: str | os.PathLike[str]) -> Path | None:
    """The flags of the run that was last begun there."""
    path = Path(directory).expanduser()
    places = [path / CHECKPOINTS / files.FLAGS] * is_in_progress(path) + [_located(path, files.FLAGS)]
    return next((place for place in places if place.is_file()), None)


def is_in_progress(path: Path) -> bool:
    return (path / CHECKPOINTS).is_dir() and not (path / STAGED).exists()


def numbered_checkpoints(path: Path) -> list[Path]:
    """The latest first."""
    found = [one for one in (path / CHECKPOINTS).glob("[0-9]*") if one.name.isdecimal() and not one.is_symlink()]
    return sorted(found, key=lambda one: int(one.name), reverse=True) if is_in_progress(path) else []


def _read(path: Path) -> Record:
    if stored := finished(path):
        notice = "This run is being extended, and that is still in progress. These are the members that it had before."
        return dataclasses.replace(stored.record, notice=notice) if is_in_progress(path) else stored.record
    if (stored := _last_checkpoint(path)) and (record := so_far(stored.record)):
        return record
    if is_in_progress(path):
        raise SetupError(
            f"the run in {path} is in progress, and has not saved a whole epoch yet; wait for its next checkpoint, "
            f"or if it has stopped, go on with jaxnets train --resume --out={path}"
        )
    raise SetupError(f"{path} holds no run, as it has no {files.MANIFEST}; give the out of a training")


def _last_checkpoint(path: Path) -> Stored | None:
    for folder in numbered_checkpoints(path):
        if checkpoints.is_whole(folder):
            with files.blamed_on_damage(folder):
                record = files.read(folder, folder.joinpath)
            return Stored(record, functools.partial(checkpoints.read_states, folder), folder)
        if folder.exists():
            warnings.warn(f"the checkpoint {folder} is damaged, and is passed over", stacklevel=2)
    return None


def _located(path: Path, name: str) -> Path:
    return path / STAGED / name if (path / STAGED / name).exists() else path / name


def _stamp(path: Path) -> tuple[object, ...]:
    """Changes whenever a writer replaces anything."""

    def inode(file: Path) -> int | None:
        try:
            return file.stat().st_ino
        except OSError:
            return None

    places = [folder / name for folder in (path / STAGED, path) for name in files.NAMES]
    return list(map(inode, places)), numbered_checkpoints(path)
