"""Progress on standard error: a live bar on a terminal, and occasional plain lines anywhere else."""

import contextlib
import datetime
import math
import sys
import time
from collections.abc import Callable, Iterator

from rich import progress as bars
from rich.console import Console

from jaxnets.core.progress import Progress

# Plain lines start frequent and thin out, so that a long job's log stays short.
_FIRST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 2.0, 60.0


class _Narrator:
    """Puts progress into words. The time left is an upper bound, as members may stop early."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None

    def __call__(self, progress: Progress) -> str:
        if not progress.done:
            return "compiling"
        now = time.monotonic()
        since, done_then = self._first = self._first or (now, progress.done)
        words = f"epoch {int(progress.epoch):,}, {progress.finished:,}/{progress.members:,} finished"
        if progress.diverged:
            words += f", {progress.diverged:,} diverged"
        if progress.left and progress.done > done_then:
            seconds = progress.left * (now - since) / (progress.done - done_then)
            words += f", up to {datetime.timedelta(seconds=math.ceil(seconds))} left"
        return words


@contextlib.contextmanager
def progress_display(data: str, members: int) -> Iterator[Callable[[Progress], None]]:
    """Gives the function to call with each snapshot."""
    print(f"Training {members:,} member{'s' * (members > 1)} on {data}", file=sys.stderr)
    console, narrate = Console(stderr=True), _Narrator()
    if not (console.is_interactive or console.is_jupyter):
        yield _plain_lines(narrate)
        return
    columns = bars.BarColumn(20), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}")
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("compiling", total=None)
        yield lambda now: bar.update(task, description=narrate(now), completed=now.done, total=now.done + now.left)


def _plain_lines(narrate: _Narrator) -> Callable[[Progress], None]:
    gap = _FIRST_GAP_SECONDS
    due = time.monotonic() + gap

    def show(progress: Progress) -> None:
        nonlocal gap, due
        words = narrate(progress)
        if progress.done and time.monotonic() >= due:
            print(words, file=sys.stderr, flush=True)
            gap = min(1.3 * gap, _LONGEST_GAP_SECONDS)
            due = time.monotonic() + gap

    return show
