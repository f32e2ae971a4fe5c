"""The limits of `docs/limits.md`. Each lies well above real use, and is checked before the work that it bounds."""

import os
import re
from pathlib import Path

from jaxnets.core.errors import SetupError

MOST_MEMBERS = 10_000_000
MOST_SETTINGS = 100_000
MOST_COLUMNS = 250_000
#: From A1 to a sheet's furthest row and column, as a sheet is held with all its empty cells. Calamine stops here too.
MOST_SHEET_CELLS = 100_000_000
#: Of an image file. Pillow refuses a little more than this.
MOST_PIXELS = 175_000_000
#: Of the images that a model is given.
LONGEST_SIDE = 8_192
#: The steps or pixels that a convolution's unit sees. Tracing takes time for each.
LARGEST_KERNEL = 10_000
MOST_FOLDER_DEPTH = 100
#: The paths by which links may lead to one folder of images.
MOST_WAYS_TO_A_FOLDER = 100
MOST_UNPACKED_BYTES = 500 * 10**9
MOST_FLAGFILES = 100
# By the controller that /proc names: none in version 2, and "memory" in version 1.
_CGROUP_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def host_memory_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or less where a container or a scheduler sets a limit through Linux's control groups."""
    import psutil

    limits, own = [psutil.virtual_memory().total], root / "proc/self/cgroup"
    for controllers, name in re.findall(r"^\d+:(|memory):/(.*)$", own.read_text() if own.exists() else "", re.M):
        for group in (Path(name), *Path(name).parents):
            file = root / "sys/fs/cgroup" / controllers / group / _CGROUP_LIMITS[controllers]
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)


def require(count: int, most: int, what: str, remedy: str, *, source: object = None) -> None:
    """`what` is the plural of the thing counted."""
    if count > most:
        found = f"{count:,} {what}" if source is None else f"{source} has {count:,} {what}, which"
        raise SetupError(f"{found} is over the limit of {most:,}; {remedy}")


def require_width(source: object, columns: int) -> None:
    require(columns, MOST_COLUMNS, "columns", "give a row for each example, or arrays in an .npz file", source=source)


def require_room(source: object, size: int, remedy: str = "use a part of it") -> None:
    """For what is held in memory whole, and would take `size` bytes there."""
    most = min(MOST_UNPACKED_BYTES, host_memory_bytes())
    if size > most:
        bound = "the limit of" if most == MOST_UNPACKED_BYTES else "this machine's or container's"
        raise SetupError(f"{source} would unpack to {size / 1e9:,.1f} GB, over {bound} {most / 1e9:,.1f} GB; {remedy}")


def require_ordinary(path: Path) -> None:
    """Reading a pipe or a device may never end. What is absent, or a folder, is left for the reader to name."""
    if not path.is_file() and path.exists() and not path.is_dir():
        raise SetupError(f"{path} is a pipe or a device; give an ordinary file")
