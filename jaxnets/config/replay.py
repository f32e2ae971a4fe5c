"""The flagfile that trains a run again."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxnets.config import flags
from jaxnets.config.assemble import train_arguments
from jaxnets.config.settings import Setting, describe, make_recipes, swept_options, values_of
from jaxnets.core.errors import SetupError
from jaxnets.data import Dataset

_HEADER = "# Train this run again with: jaxnets train --flagfile=config.flags --out=NEW_DIRECTORY"


def flagfile(settings: Sequence[Setting], data: Dataset, run_options: Mapping[str, Any]) -> str:
    """Defaults are written out too, so that a later change to one cannot change the replay."""
    swept, texts = swept_options(settings), {}
    for name in flags.FLAGS:
        values = values_of(name, settings)
        if len(values) == 1 or name in swept:
            texts[name] = ",".join(map(str, values))
    refusal = {} if _rebuilds(texts, settings, data) else {flags.UNREPLAYABLE: "its settings were made in Python"}
    everything = {"data": "<arrays from Python>", **data.options, **texts, **run_options, **refusal}
    # A line break in a path must not start a flag of its own.
    lines = [" ".join(f"--{name}={value}".splitlines()) for name, value in everything.items()]
    return "\n".join([_HEADER, *lines, ""])


def _rebuilds(texts: Mapping[str, str], settings: Sequence[Setting], data: Dataset) -> bool:
    try:
        values = {name: flags.parse(name, text) for name, text in texts.items()}
        arguments = train_arguments(values, data.coding.targets.task)
        if not arguments.keys() >= flags.TRAINING.keys():
            return False
        rebuilt = [describe(recipe) for recipe in make_recipes(data, **arguments)]
    except SetupError:
        return False
    return {frozenset(one.items()) for one in rebuilt} == {frozenset(one.items()) for one in settings}
