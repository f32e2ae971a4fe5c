"""The data folder that a run names. The run may be anyone's, so that folder is read but never written to."""

import os
from pathlib import Path
from typing import Any

from jaxnets.core.errors import SetupError
from jaxnets.data import downloads, tfds
from jaxnets.data.catalogue import DATA_SETS, Entry

# Only reading a set shows that it is whole. The last that `holds` read waits here for the load that follows.
_waiting: dict[tuple[Entry, Path], dict[str, Any]] = {}


def holds(folder: str, data: str) -> bool:
    """Whether loading `data` from `folder` would download and prepare nothing."""
    if not os.path.isdir(folder):  # noqa: PTH112  # `Path` raises for a name that is too long.
        return False
    try:
        if tfds.is_tfds(data):
            return tfds.is_prepared(data, Path(folder))
        if entry := DATA_SETS.get(data.lower()):
            _waiting.clear()
            with downloads.refused():
                _waiting[entry, Path(folder).absolute()] = entry.read(Path(folder))
    except SetupError:
        return False
    return True


def read_named(entry: Entry, folder: Path) -> dict[str, Any]:
    """The set's arrays, read now unless `holds` has just done so."""
    return _waiting.pop((entry, folder.absolute()), None) or entry.read(folder)
