"""A run, as it is held in memory and on disk."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.core.results import Assessment, Results
from jaxnets.data.coding import Coding


@dataclasses.dataclass(frozen=True)
class Design:
    """What is trained."""

    #: Every option of each setting, and the names of those that were swept.
    settings: list[dict[str, Any]]
    swept: list[str]
    seeds: range
    precision: str
    #: The data's name, its fingerprint and the size of each split.
    data: dict[str, Any]
    coding: Coding
    flagfile: str
    versions: dict[str, str]
    #: The members that each seed has at each setting.
    folds: int = 1
    #: Each member's own, where they split the data differently.
    codings: tuple[Coding, ...] = ()

    def with_results(self, results: Results) -> Record:
        return Record(
            **{field.name: getattr(self, field.name) for field in dataclasses.fields(Design)}, results=results
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record(Design):
    results: Results
    #: Formats 1 and 2 have none. `Run.assessment` works it out for a run fresh from training.
    assessment: Assessment | None = None
    #: What a reader must be told while training goes on in the directory; and whether these scores are final.
    notice: str = ""
    is_finished: bool = True

    @property
    def is_regression(self) -> bool:
        return self.coding.targets.task.kind == "regression"

    @property
    def dropped(self) -> dict[str, int]:
        """By a setting's number, as text, the epoch after which successive halving dropped it."""
        return self.results.facts.get("dropped", {})

    def settings_table(self) -> pd.DataFrame:
        """A row for each setting, and a column for each swept option, empty where it does not apply."""
        return _settings_table(self.settings, self.swept)

    def members_table(self) -> pd.DataFrame:
        """The rows of `members.csv`."""
        return member_keys(self.settings, self.swept, self.seeds, self.folds).assign(**self.results.columns)


def member_keys(settings: list[dict[str, Any]], swept: list[str], seeds: range, folds: int) -> pd.DataFrame:
    """A row for each member, with the columns that tell it from the others."""
    table = _settings_table(settings, swept)
    members = table.loc[table.index.repeat(len(seeds) * folds)].reset_index(drop=True)
    members.insert(0, "seed", np.tile(np.repeat(seeds, folds), len(settings)))
    if folds > 1:
        members.insert(1, "fold", np.arange(len(members)) % folds)
    return members


def _settings_table(settings: list[dict[str, Any]], swept: list[str]) -> pd.DataFrame:
    columns = {}
    for name in swept:
        values = [setting.get(name) for setting in settings]
        has_text = any(isinstance(value, str) for value in values)
        # `epochs` is taken, by the epochs that a member ran.
        column = f"max_{name}" if name == "epochs" else name
        columns[column] = [str(value) if has_text and value is not None else value for value in values]
    return pd.DataFrame(columns, index=range(len(settings)))
