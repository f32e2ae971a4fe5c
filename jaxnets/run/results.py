"""A trained population, fresh from `train` or loaded from its directory."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.analysis.summary import best_setting, summarise
from jaxnets.config import assemble, flags
from jaxnets.config.settings import describe, values_of
from jaxnets.core.errors import SetupError, suggest
from jaxnets.core.model import Model
from jaxnets.core.parts import Part
from jaxnets.core.sweeps import Swept, expand
from jaxnets.engine.predict import restore_weights
from jaxnets.objectives import Loss
from jaxnets.run.ensemble import Ensemble
from jaxnets.store import directory
from jaxnets.store.record import Record


class Run:
    """Seeds x settings. `parts` are models and losses at hand; any others are rebuilt from their options."""

    def __init__(self, record: Record, parts: Sequence[Part] = ()) -> None:
        self.record, self._parts = record, parts

    @property
    def members(self) -> pd.DataFrame:
        """A row for each member, as in `members.csv`."""
        return self._members.copy()

    @property
    def info(self) -> dict[str, Any]:
        """How it ran: the device, the plans, and the seconds spent compiling and training."""
        return dict(self.record.results.facts)

    def summary(self) -> pd.DataFrame:
        """A row for each setting: its failures, and each score's mean and 95% interval over the other seeds."""
        return pd.concat([self.record.settings_table(), self._scores], axis=1)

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

    def predict(self, x: Any) -> np.ndarray:
        """The predictions of `best()`."""
        return self.best().predict(x)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write a run directory, which must not hold a run already."""
        with directory.claim(out, self.record.flagfile) as write:
            write(self.record)

    def __repr__(self) -> str:
        record = self.record
        return f"<Run of {len(record.seeds):,} seeds x {len(record.settings):,} settings on {record.data['name']}>"

    @functools.cached_property
    def _members(self) -> pd.DataFrame:
        return self.record.members_table()

    @functools.cached_property
    def _scores(self) -> pd.DataFrame:
        return summarise(self.record.results.columns, len(self.record.settings))

    def _ensemble(self, number: int) -> Ensemble:
        record, seeds = self.record, len(self.record.seeds)
        setting = record.settings[number]
        model, loss = self._part("model", setting), self._part("loss", setting)
        arrays, train_size = record.results.weights[number], record.data["sizes"]["train"]
        weights = restore_weights(model, arrays, record.coding, train_size, record.precision)
        members = self._members.iloc[number * seeds : (number + 1) * seeds].copy()
        return Ensemble(dict(setting), members, model, loss, weights, record.coding, record.precision)

    def _part(self, kind: str, setting: dict[str, Any]) -> Any:
        for part in self._parts:
            if part.flag == kind and describe(part).items() <= setting.items():
                return part
        if setting[kind].startswith("python:"):
            raise SetupError(
                f"this run's {kind} is {setting[kind]}, which a directory cannot hold; "
                f"pass it with the same options, as in load(directory, {kind}=...)"
            )
        section = flags.MODEL if kind == "model" else flags.LOSS
        return assemble.build(
            kind, {name: flags.parse(name, str(setting[name])) for name in section if name in setting}
        )


def load(path: str | os.PathLike[str], *, model: Swept[Model] | None = None, loss: Swept[Loss] | None = None) -> Run:
    """Open a run directory. To predict with a model or loss of your own, pass it again."""
    return Run(directory.read(path), [part for part in expand(model) + expand(loss) if part is not None])
