"""Rules: how parameters change, and when a member is done."""

from collections.abc import Callable

from jaxnets.rules import schedules
from jaxnets.rules.base import Clock, Metrics, Rule, Verdict
from jaxnets.rules.gradient import adam, adamw, from_optax, sgd

#: What `--optimizer` chooses from.
OPTIMIZERS: dict[str, Callable[..., Rule]] = {"sgd": sgd, "adam": adam, "adamw": adamw}

__all__ = [
    "OPTIMIZERS",
    "Clock",
    "Metrics",
    "Rule",
    "Verdict",
    "adam",
    "adamw",
    "from_optax",
    "schedules",
    "sgd",
]
