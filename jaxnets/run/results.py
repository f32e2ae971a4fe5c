"""A trained population, fresh from `train` or loaded from its directory."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.analysis.statistics import statistics
from jaxnets.analysis.summary import best_setting, summarise
from jaxnets.analysis.variance import variance_by_source
from jaxnets.config import assemble, flags
from jaxnets.config.recipes import as_loss, as_model
from jaxnets.config.settings import describe, values_of
from jaxnets.core.errors import SetupError, suggest
from jaxnets.core.naming import IN_PYTHON
from jaxnets.core.parts import Part
from jaxnets.core.results import Assessment
from jaxnets.core.sweeps import each, expand
from jaxnets.engine.reading import restore_weights, starting_shapes
from jaxnets.engine.recipe import Recipe
from jaxnets.engine.roster import Roster
from jaxnets.kernels.backend import precision_scope, stored_type
from jaxnets.run.assessment import assess
from jaxnets.run.ensemble import Ensemble
from jaxnets.store import directory, writing
from jaxnets.store.record import Record


class Run:
    """A trained population: seeds x settings. `train`, `load` and `merge` give one."""

    def __init__(
        self,
        record: Record,
        parts: Sequence[Part | str] = (),
        recipes: Sequence[Recipe] = (),
        roster: Roster | None = None,
    ) -> None:
        """`parts` are models and losses at hand, or names that may be imported; others are rebuilt from their options.

        A run fresh from training also has its `recipes` and `roster`.
        """
        self.record, self._parts, self._recipes, self._roster = record, parts, recipes, roster

    @property
    def members(self) -> pd.DataFrame:
        """A row for each member, as in `members.csv`."""
        return self._members.copy()

    @property
    def info(self) -> dict[str, Any]:
        """How it ran: the device, the plans, and the seconds spent compiling and training."""
        return dict(self.record.results.facts)

    @functools.cached_property
    def assessment(self) -> Assessment | None:
        """How the ensembles scored, and the errors example by example."""
        if self._roster is None:
            return self.record.assessment
        return assess(self.ensembles(), best_setting(self._scores), self._roster)

    def whole_record(self) -> Record:
        """With the assessment, which is worked out only when it is first needed."""
        return dataclasses.replace(self.record, assessment=self.assessment)

    def summary(self) -> pd.DataFrame:
        """A row for each setting: its failures, and each score's mean and 95% interval over the other seeds."""
        return pd.concat([self.record.settings_table(), self._scores], axis=1)

    def statistics(self, score: str | None = None, **options: Any) -> pd.DataFrame:
        """A row for each setting, with all that `docs/statistics.md` lists of one score, by default the test error.

        The options are `threshold` for success, `best_of` and `higher_is_better`.
        """
        record = self.record
        found = statistics(
            record.results.columns,
            record.settings,
            record.folds,
            self.assessment,
            score,
            regression=record.is_regression,
            dropped=record.dropped,
            **options,
        )
        return pd.concat([record.settings_table(), found], axis=1)

    def variance(self, score: str | None = None) -> pd.DataFrame:
        """For a run that sweeps `vary`: the spread of a score that each source of randomness causes."""
        record = self.record
        found = variance_by_source(record.results.columns, record.settings, record.folds, score, dropped=record.dropped)
        return pd.concat([record.settings_table().drop(columns=list(found), errors="ignore"), found], axis=1)

    def curves(self) -> pd.DataFrame:
        """The learning curves: a row for each member and recorded epoch, ending at the member's last."""
        results = self.record.results
        marks, ran = results.recorded_epochs, results.columns["epochs"]
        member, point = np.nonzero(np.pad(marks[:-1], (1, 0)) < ran[:, None])
        keys = self._members.drop(columns=list(results.columns)).iloc[member].reset_index(drop=True)
        values = {name: curve[member, point] for name, curve in results.curves.items()}
        return keys.assign(epoch=np.minimum(marks[point], ran[member]), **values)

    def best(self) -> Ensemble:
        """The members of the setting that is best on validation data, among those with the fewest failures."""
        return self._ensemble(best_setting(self._scores))

    def select(self, **options: Any) -> Ensemble:
        """The members of the one setting with these options, as in `select(lr=0.1, hidden=[64, 32])`."""
        settings = self.record.settings
        numbers = list(range(len(settings)))
        for name, value in options.items():
            known, wanted = values_of(name, settings), flags.plain(value)
            if not known:
                raise SetupError(f"this run has no option {name}; {suggest(name, self.record.swept or settings[0])}")
            matching = [one for one in known if one == wanted or str(one) == wanted]
            if not matching:
                raise SetupError(f"no setting has {name}={value!r}; choose from {', '.join(map(str, known))}")
            numbers = [number for number in numbers if settings[number].get(name) in matching]
        if len(numbers) != 1:
            raise SetupError(f"{len(numbers)} settings match; pick one by {', '.join(self.record.swept)}")
        return self._ensemble(numbers[0])

    def ensembles(self) -> Iterator[Ensemble]:
        """The members of each setting, in the order of `summary`."""
        return map(self._ensemble, range(len(self.record.settings)))

    def predict(self, x: Any) -> Any:
        """The predictions of `best()`."""
        return self.best().predict(x)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write a run directory, which must not hold a run already."""
        if not self.record.is_finished:
            raise SetupError("this run is still in progress; let it finish, or copy its whole directory")
        with writing.claim(out) as writer:
            writer.finish(self.whole_record())

    def __repr__(self) -> str:
        record = self.record
        folds = f" x {record.folds} folds" * (record.folds > 1)
        return (
            f"<Run of {len(record.seeds):,} seeds{folds} x {len(record.settings):,} settings on {record.data['name']}>"
        )

    @functools.cached_property
    def _members(self) -> pd.DataFrame:
        return self.record.members_table()

    @functools.cached_property
    def _scores(self) -> pd.DataFrame:
        return summarise(self.record.results.columns, len(self.record.settings), self.record.folds, self.record.dropped)

    def _ensemble(self, number: int) -> Ensemble:
        record, each_has = self.record, len(self.record.seeds) * self.record.folds
        setting, task = record.settings[number], record.coding.targets.task
        precision = stored_type(record.precision)
        with precision_scope(precision):
            outline = record.coding.outline(record.data["sizes"]["train"], precision)
            if self._recipes:
                model, loss = self._recipes[number].model, self._recipes[number].loss
            else:
                model = self._part("model", setting, lambda part: part.resolve(outline))
                loss = self._part("loss", setting, lambda part: part.resolve(task, model.output_activation))
            weights = restore_weights(starting_shapes(model, outline), record.results.weights[number])
        own = slice(number * each_has, (number + 1) * each_has)
        codings = record.codings[own]
        coding, codings = (codings or [record.coding])[0], codings if len(set(map(id, codings))) > 1 else ()
        return Ensemble(
            dict(setting), self._members.iloc[own].copy(), model, loss, weights, coding, precision, codings, self
        )

    def _part(self, kind: str, setting: dict[str, Any], resolve: Callable[[Any], Any]) -> Any:
        """A directory only ever names a user's code. It is imported only if the user names it too."""
        name = setting[kind]
        for part in self._parts:
            is_namesake = isinstance(part, Part) and part.flag == kind and describe(part)[kind] == name
            if is_namesake and describe(resolved := resolve(part)).items() <= setting.items():
                return resolved
        section = flags.MODEL if kind == "model" else flags.LOSS
        from_python = any(str(setting.get(option)).startswith(IN_PYTHON) for option in section)
        if from_python or (":" in name and name not in self._parts):
            how, where = ("...", " from Python") if from_python else (repr(name), "")
            raise SetupError(
                f"this run's {kind} is {name}, which a directory cannot hold; "
                f"pass it{where} with the same options, as in load(directory, {kind}={how})"
            )
        values = {option: flags.parse(option, str(setting[option])) for option in section if option in setting}
        return resolve(expand(assemble.build(kind, values))[0])


def load(path: str | os.PathLike[str], *, model: Any = None, loss: Any = None) -> Run:
    """Open a run directory. To predict with a model or loss of your own, pass it again, or its `module:name`.

    A run in progress opens as its last checkpoint had it, with a warning.
    """
    record = directory.read(path)
    if record.notice:
        warnings.warn(f"{path}: {record.notice}", stacklevel=2)
    return Run(record, named_parts(model, loss))


def named_parts(model: Any, loss: Any) -> list[Part | str]:
    """What the user has given of their own, which is all that a stored run may use."""

    def parts(given: Any, convert: Callable[[Any], Any]) -> list[Any]:
        return [] if given is None else expand(each(lambda one: one if isinstance(one, str) else convert(one), given))

    return parts(model, as_model) + parts(loss, as_loss)
