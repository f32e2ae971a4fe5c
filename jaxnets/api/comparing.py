"""`compare`: whether one setting beats another by more than seed noise."""

import os
from collections.abc import Mapping
from typing import Any

from jaxnets.analysis.comparison import Comparison
from jaxnets.core.errors import SetupError
from jaxnets.report.comparing import compare_runs
from jaxnets.report.contenders import Entry
from jaxnets.run.ensemble import Ensemble
from jaxnets.run.results import Run, load

Comparable = Run | Ensemble | str | os.PathLike[str]


def compare(
    *runs: Comparable | Mapping[str, Comparable],
    score: str | None = None,
    against: str | None = None,
    every_setting: bool = False,
    higher_is_better: bool | None = None,
) -> Comparison:
    """Compare the settings of one run, or each of several runs' best setting on validation data.

    A is compared with each B. It is the first of two, and otherwise the best on validation data.

    Args:
        runs: Runs, their directories, or ensembles from `run.select`; or one dict of them, by name.
        score: A column of `members.csv`. By default the error on the most held-out split.
        against: The name of A, such as "lr=0.1" or a directory. Choose it before seeing the scores.
        every_setting: Compare all the settings of several runs.
        higher_is_better: For a metric of your own whose name does not say.

    Raises:
        SetupError: For runs on different data or splits, and for losses of different kinds.
    """
    given: Any = runs[0] if len(runs) == 1 and isinstance(runs[0], Mapping | list | tuple) else runs
    entries: Any
    if isinstance(given, Mapping):
        entries = {str(name): _entry(one) for name, one in given.items()}
    elif any(isinstance(one, str | os.PathLike) for one in given):
        entries = {}
        for place, one in enumerate(given, 1):
            name = os.fspath(one) if isinstance(one, str | os.PathLike) else f"run {place}"
            entries[f"{name} #{place}" if name in entries else name] = _entry(one)
    else:
        entries = [_entry(one) for one in given]
    return compare_runs(entries, score, against=against, every_setting=every_setting, higher_is_better=higher_is_better)


def _entry(one: Any) -> Entry:
    if isinstance(one, str | os.PathLike):
        return Entry(load(one))
    if isinstance(one, Run):
        return Entry(one)
    if not isinstance(one, Ensemble):
        raise SetupError(f"cannot compare a {type(one).__name__}; give runs, their directories, or run.select(...)")
    run = one.run
    if run is None or len(one.members) != len(run.record.seeds) * run.record.folds:
        raise SetupError("only a whole setting of a trained run can be compared; give run.best() or run.select(...)")
    return Entry(run, run.record.settings.index(one.setting))
