"""A run as every figure and sentence of a report sees it: its settings in order, and the names of things."""

import dataclasses
import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.analysis import text
from jaxnets.analysis.statistics import statistics
from jaxnets.analysis.summary import ranking
from jaxnets.analysis.variance import sources_of, variance_by_source
from jaxnets.core import checks
from jaxnets.core.errors import SetupError, suggest
from jaxnets.core.results import Assessment
from jaxnets.core.status import Status
from jaxnets.report.wording import printable
from jaxnets.run.results import Run
from jaxnets.store.record import Record


class NothingToDrawError(SetupError):
    """The figure does not suit this run, so a page simply goes without it."""


@dataclasses.dataclass(frozen=True)
class Overview:
    record: Record
    assessment: Assessment | None
    #: A row for each setting.
    summary: pd.DataFrame

    @property
    def is_regression(self) -> bool:
        return self.record.is_regression

    @property
    def is_sweep(self) -> bool:
        return len(self.summary) > 1

    @property
    def has_scores(self) -> bool:
        return self.has_survivors and (self.record.is_finished or self.choosing_split == "val")

    @property
    def has_survivors(self) -> bool:
        return bool(self.summary["failed"][self.best] < len(self.record.seeds))

    @property
    def has_rivals(self) -> bool:
        """Settings that differ only in `vary` measure one method's noise, and do not compete."""
        return self.is_sweep and self.record.swept != ["vary"]

    @property
    def choosing_split(self) -> str:
        return "val" if "val" in self.record.data["sizes"] else "train"

    @property
    def judging_split(self) -> str:
        return "test" if "test" in self.record.data["sizes"] else self.choosing_split

    @property
    def judging_score(self) -> str:
        return f"{self.judging_split}_error"

    @property
    def splits_differ(self) -> bool:
        """Between the members of the featured setting."""
        return self.record.folds > 1 or "split" in sources_of(self.record.settings[self.featured])

    @functools.cached_property
    def statuses(self) -> np.ndarray:
        return self.by_setting(self.record.results.columns["status"])

    @functools.cached_property
    def diverged(self) -> np.ndarray:
        return self.statuses == Status.DIVERGED.label

    @functools.cached_property
    def dropped(self) -> np.ndarray:
        """Whether successive halving ended each setting early."""
        return self.summary["dropped"].to_numpy()

    @property
    def best(self) -> int:
        return self.ranking[0]

    @functools.cached_property
    def featured(self) -> int:
        """The setting that the conclusion is about: the best, but with as many sources of chance as were tried.

        Holding a source fixed narrows an interval, so the best on validation data would understate the noise.
        """
        if "vary" not in self.record.swept:
            return self.best
        table = self.variance()
        alike = table.index[(table["group"] == table["group"][self.best]) & table["mean"].notna() & ~table["dropped"]]
        return int(max(alike, key=lambda number: len(sources_of(self.record.settings[number])), default=self.best))

    @functools.cached_property
    def featured_statistics(self) -> dict[str, Any]:
        record = self.record
        table = statistics(
            record.results.columns,
            record.settings,
            record.folds,
            self.assessment,
            self.judging_score,
            regression=self.is_regression,
            dropped=record.dropped,
        )
        return table.iloc[[self.featured]].to_dict("records")[0]

    @functools.cached_property
    def ranking(self) -> list[int]:
        """The settings' numbers, best first. Other than the best, those without a score go last."""
        best, *others = ranking(self.summary).tolist()
        has_none = self.summary["failed"].to_numpy() == len(self.record.seeds)
        return [best, *sorted(others, key=has_none.__getitem__)]

    @functools.cached_property
    def options(self) -> pd.DataFrame:
        """The swept options of each setting."""
        return self.record.settings_table()

    @property
    def input_names(self) -> list[str]:
        coding = self.record.coding
        names = coding.columns.names if coding.columns else coding.input_names
        return list(names) or [f"input {number + 1}" for number in range(math.prod(coding.input_shape))]

    @property
    def target_names(self) -> list[str]:
        coding = self.record.coding
        outputs = coding.targets.task.outputs
        if coding.columns and len(coding.columns.targets) == outputs:
            return list(coding.columns.targets)
        return ["target"] if outputs == 1 else [f"target {number + 1}" for number in range(outputs)]

    def variance(self, score: str | None = None) -> pd.DataFrame:
        record, score = self.record, score or self.judging_score
        return variance_by_source(record.results.columns, record.settings, record.folds, score, dropped=record.dropped)

    def possible(self, score: str, low: Any, high: Any) -> tuple[Any, Any]:
        """An interval cut to the values that an error can take, which loses no coverage."""
        if score.partition("_")[2] != "error":
            return low, high
        return np.maximum(low, 0), high if self.is_regression else np.minimum(high, 1)

    def estimates(self, score: str) -> np.ndarray:
        """Rows of each setting's mean and its interval's ends, scaled for display."""
        mean, *ends = (self.summary[score + end].to_numpy() for end in ("", "_low", "_high"))
        return np.array([mean, *self.possible(score, *ends)]) * self.scale(score)

    def target_name(self, output: int) -> str:
        if checks.count("output", output, least=0) >= len(self.target_names):
            raise SetupError(f"there is no output {output}; give one below {len(self.target_names)}")
        return self.target_names[output]

    def by_setting(self, values: np.ndarray) -> np.ndarray:
        """An array over members, as (settings, members of each, ...)."""
        return values.reshape(len(self.summary), -1, *values.shape[1:])

    def setting_name(self, number: int, options: list[str] | None = None) -> str:
        chosen = {name: self.options[name][number] for name in options or self.options}
        return ", ".join(f"{name}={printable(value)}" for name, value in chosen.items() if not pd.isna(value))

    def some_settings(self, count: int) -> str:
        """What to call the first `count` of the ranking."""
        total = len(self.summary)
        which = "best" if self.has_scores else "first"
        return "Each setting" if count == total else f"The {which} {count} of {total:,} settings"

    def scale(self, score: str) -> float:
        """What a score is multiplied by for display."""
        return 100 if score.partition("_")[2] == "error" and not self.is_regression else 1

    def score_name(self, score: str, *, unit: bool = True) -> str:
        percent = self.scale(score) == 100
        return text.score_name(score, percent=percent) + " (%)" * (unit and percent)

    def require_score(self, score: str | None, split: str) -> str:
        """`score`, if the run has it; by default the error on `split`."""
        self.require_scores()
        known = [name for name in self.record.results.columns if name.split("_")[0] in self.record.data["sizes"]]
        if score is not None and score not in known:
            raise SetupError(f"this run has no score {score!r}; {suggest(str(score), known)}")
        return score or f"{split}_error"

    def require_scores(self) -> None:
        if not self.has_scores:
            raise NothingToDrawError(
                "this run has no errors to draw yet; let it finish"
                if self.has_survivors
                else "every member diverged, so there is nothing to draw; lower lr"
            )

    def require_assessment(self) -> Assessment:
        self.require_scores()
        if self.assessment is None:
            raise NothingToDrawError(f"{self.why_no_predictions}; train it to its end, on its data")
        return self.assessment

    @property
    def why_no_predictions(self) -> str:
        reason = "of an older format, or was merged without its data" if self.record.is_finished else "in progress"
        return f"this run keeps no predictions to draw, as it is {reason}"


def once_per_run[Found](function: Callable[[Run], Found]) -> Callable[[Run], Found]:
    """Remembers each result for as long as its run lives."""
    known: weakref.WeakKeyDictionary[Run, Found] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def remembered(run: Run) -> Found:
        if not isinstance(run, Run):
            raise SetupError(f"a report takes a Run, not a {type(run).__name__}; give jn.train(...) or jn.load(DIR)")
        if run not in known:
            known[run] = function(run)
        return known[run]

    return remembered


@once_per_run
def overview(run: Run) -> Overview:
    return Overview(run.record, run.assessment, run.summary())
