"""From flag values to a model, a loss and a rule. A factory's signature says which flags it takes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from jaxnets.config import flags
from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Task
from jaxnets.core.sweeps import each, expand
from jaxnets.models import MODELS
from jaxnets.objectives import LOSSES
from jaxnets.rules import OPTIMIZERS
from jaxnets.rules.schedules import SCHEDULES

_KINDS: dict[str, tuple[Mapping[str, Callable[..., Any]], Mapping[str, flags.Flag]]] = {
    "model": (MODELS, flags.MODEL),
    "loss": (LOSSES, flags.LOSS),
    "optimizer": (OPTIMIZERS, flags.OPTIMIZER),
    "schedule": (SCHEDULES, flags.SCHEDULE),
}


def default_loss(task: Task) -> str:
    return "squared" if task.kind == "regression" else "cross_entropy"


def train_arguments(values: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """The arguments of `train` that make up the settings, from the flags that were given."""
    schedule = build("schedule", {"schedule": "constant", **values})
    return {
        "model": build("model", {"model": "mlp", **values}),
        "rule": build("optimizer", {"optimizer": "adam", **values}, schedule=schedule),
        "loss": build("loss", {"loss": default_loss(task), **values}),
        **{name: values[name] for name in flags.TRAINING if name in values},
    }


def build(kind: str, values: Mapping[str, Any], **inner_parts: Any) -> Any:
    """The part, or sweep of parts, that `values[kind]` names. Each takes the options that it knows."""
    factories, section = _KINDS[kind]
    chosen = checks.choice(kind, values[kind], factories)
    given = {name: values[name] for name in section if name in values and name != kind}
    takes = {name: inspect.signature(factory).parameters for name, factory in factories.items()}
    for option in given:
        users = [name for name in factories if option in takes[name]]
        if not set(users) & set(expand(chosen)):
            raise SetupError(
                f"--{option} would be ignored by --{kind}={','.join(expand(chosen))}; "
                f"drop it, or use --{kind}={' or '.join(users)}"
            )
    offered = given | inner_parts
    return each(lambda name: factories[name](**{key: offered[key] for key in offered if key in takes[name]}), chosen)
