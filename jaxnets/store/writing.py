"""The one writer of a run directory. A kill or a full disk at any point leaves the last whole state in force."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock

from jaxnets.core.errors import SetupError
from jaxnets.core.results import States
from jaxnets.store import checkpoints, directory, files
from jaxnets.store.directory import CHECKPOINTS, INCOMING, STAGED
from jaxnets.store.record import Record

_LOCK = ".lock"


class Writer:
    def __init__(self, path: Path) -> None:
        self.path = path
        #: The latest that is known to be whole. It is kept beside the next, in case that is damaged later.
        self.last_checkpoint: Path | None = None

    @contextlib.contextmanager
    def training(self, flagfile: str) -> Iterator[None]:
        """Says what is being trained, for `--resume`. A failure before the first checkpoint takes that back."""
        was_in_progress, is_new = directory.is_in_progress(self.path), not (self.path / files.FLAGS).exists()
        (self.path / CHECKPOINTS).mkdir(exist_ok=True)
        try:
            for folder in [self.path / CHECKPOINTS] + [self.path] * (not (self.path / files.MANIFEST).exists()):
                with self._incoming() as incoming:
                    files.write_flags(incoming / files.FLAGS, flagfile)
                    _move(incoming / files.FLAGS, folder / files.FLAGS)
            yield
        except BaseException:
            if not (was_in_progress or directory.numbered_checkpoints(self.path) or (self.path / STAGED).exists()):
                self.abandon()
                if is_new and not (self.path / files.MANIFEST).exists():
                    (self.path / files.FLAGS).unlink(missing_ok=True)
            raise

    def checkpoint(self, record: Record, states: Iterable[States]) -> None:
        older = directory.numbered_checkpoints(self.path)
        folder = self.path / CHECKPOINTS / str(int(older[0].name) + 1 if older else 1)
        for stale in set(older) - {self.last_checkpoint, older[0] if older else None}:
            self._discard(stale)
        self._publish(folder, lambda incoming: checkpoints.write(incoming, record, states))
        if older and older[0] != self.last_checkpoint:
            self._discard(older[0])
        self.last_checkpoint = folder

    def finish(self, record: Record, states: Iterable[States] = ()) -> None:
        def write(incoming: Path) -> None:
            files.write(incoming, record)
            files.write_states(incoming / files.STATES, states)

        self._publish(self.path / STAGED, write)
        self.settle()

    def abandon(self) -> None:
        """Training that has no whole checkpoint is no longer in progress."""
        shutil.rmtree(self.path / CHECKPOINTS, ignore_errors=True)

    def settle(self) -> None:
        """Completes what a writer that died had committed, and removes what it had not."""
        shutil.rmtree(self.path / INCOMING, ignore_errors=True)
        if (staged := self.path / STAGED).exists():
            if (self.path / CHECKPOINTS).exists():
                self._discard(self.path / CHECKPOINTS)
            for name in files.NAMES:
                if (staged / name).exists():
                    (staged / name).replace(self.path / name)
            _flush(self.path)
            shutil.rmtree(staged)

    def _publish(self, folder: Path, write: Callable[[Path], None]) -> None:
        with self._incoming() as incoming:
            write(incoming)
            _move(incoming, folder)

    def _discard(self, folder: Path) -> None:
        """Renamed first, so that no reader takes it for damaged."""
        with self._incoming() as incoming:
            folder.rename(incoming / folder.name)

    @contextlib.contextmanager
    def _incoming(self) -> Iterator[Path]:
        (incoming := self.path / INCOMING).mkdir()
        try:
            yield incoming
        finally:
            shutil.rmtree(incoming, ignore_errors=True)


@contextlib.contextmanager
def claim(out: str | os.PathLike[str], *, resume: bool = False) -> Iterator[Writer]:
    """The lock is the system's, so it ends with its process. If nothing is stored, nothing is left behind."""
    path = Path(out).expanduser()
    if links := [name for name in (_LOCK, CHECKPOINTS, INCOMING, STAGED) if (path / name).is_symlink()]:
        raise SetupError(f"{path / links[0]} is a link, which would lead writing out of the run; remove it")
    lock, is_new = filelock.FileLock(path / _LOCK, blocking=False), not os.path.lexists(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise SetupError(f"another process is writing to {path}; wait for it to end, or choose another out") from None
    except OSError as error:
        raise SetupError(f"cannot make a run directory at {path} ({error.strerror}); choose another out") from None
    try:
        _require_usable(path, resume)
        (writer := Writer(path)).settle()
        yield writer
    finally:
        (path / _LOCK).unlink(missing_ok=True)
        lock.release()
        if is_new:
            with contextlib.suppress(OSError):
                path.rmdir()


def _require_usable(path: Path, resume: bool) -> None:
    taken = [name for name in (*files.NAMES, CHECKPOINTS, STAGED) if os.path.lexists(path / name)]
    if taken and not resume:
        state = "a run" if {files.MANIFEST, STAGED} & set(taken) else f"a run, unfinished ({taken[-1]})"
        raise SetupError(f"{path} already holds {state}; add resume to go on with it, or choose another out")
    is_ours = {files.MANIFEST, STAGED} & set(taken) or set(taken) <= {files.FLAGS, CHECKPOINTS}
    if not is_ours:
        raise SetupError(f"{path} holds a run's files, but no {files.MANIFEST}; restore that, or choose another out")
    folder = path / CHECKPOINTS
    if folder.exists() and any(not (one.name.isdecimal() or one.name == files.FLAGS) for one in folder.iterdir()):
        raise SetupError(f"{folder} holds files that are no checkpoints, and would be deleted; move them away")


def _move(source: Path, target: Path) -> None:
    """Atomically, and only once all of it is on the disk."""
    for path in (*source.rglob("*"), source):
        _flush(path)
    source.replace(target)
    _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
