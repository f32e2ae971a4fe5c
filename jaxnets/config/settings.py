"""From the arguments of `train` to a checked list of settings."""

import warnings
from collections.abc import Sequence
from typing import Any

from jaxnets.config.assemble import default_loss
from jaxnets.config.flags import FLAGS, plain
from jaxnets.core import checks
from jaxnets.core.activations import OUTPUT_RANGES
from jaxnets.core.errors import SetupError
from jaxnets.core.model import Model
from jaxnets.core.parts import Part
from jaxnets.core.sweeps import Sweep, each, expand
from jaxnets.data import Dataset
from jaxnets.engine.recipe import ORDERS, Recipe
from jaxnets.objectives import LOSSES, Loss
from jaxnets.rules import Rule, from_optax
from jaxnets.rules.stopping import Stopping

Setting = dict[str, int | float | str]

_CHOOSERS = ("model", "loss", "optimizer", "schedule")


def make_recipes(
    data: Dataset,
    *,
    model: Any,
    rule: Any,
    loss: Any,
    batch_size: Any,
    order: Any,
    epochs: Any,
    patience: Any,
    monitor: Any,
    keep: Any,
    target_loss: Any,
) -> list[Recipe]:
    """One recipe for each point of the grid."""
    task = data.coding.targets.task
    stopping = Stopping(
        rule=_as_rules(rule),
        patience=checks.count("patience", patience, least=0),
        target_loss=checks.number("target_loss", target_loss),
        monitor=checks.choice("monitor", monitor, ("loss", "error")),
        keep=checks.choice("keep", keep, ("best", "last")),
    )
    if "val" not in data.rows and "error" in expand(stopping.monitor):
        raise SetupError("monitor=error would be ignored without validation data; drop it, or set validation")
    recipes = expand(
        Recipe(
            model=each(_as_model, model),
            loss=each(_as_loss, default_loss(task) if loss is None else loss),
            rule=stopping,
            epochs=checks.count("epochs", epochs),
            batch_size=each(lambda size: size if size == "full" else checks.count("batch_size", size), batch_size),
            order=checks.choice("order", order, ORDERS),
        )
    )
    for recipe in recipes:
        recipe.loss.check(task, recipe.model.output_activation)
    for activation in dict.fromkeys(recipe.model.output_activation for recipe in recipes):
        _warn_if_unreachable(data, activation)
    if len({tuple(describe(recipe).items()) for recipe in recipes}) < len(recipes):
        raise SetupError(
            "a sweep holds the same setting twice; remove the repeat, or give from_optax rules each a name"
        )
    return recipes


def describe(part: Part) -> Setting:
    """Every option of a sweep-free part as a plain value, in the order of the flags."""
    options = part.options()
    return {name: plain(options[name]) for name in dict.fromkeys([*FLAGS, *options]) if name in options}


def values_of(name: str, settings: Sequence[Setting]) -> list[int | float | str]:
    """The distinct values of an option, in order."""
    return list(dict.fromkeys(setting[name] for setting in settings if name in setting))


def swept_options(settings: Sequence[Setting]) -> list[str]:
    """The options that tell settings apart; not those that differ only because, say, the optimizer does."""
    families: dict[tuple[Any, ...], list[Setting]] = {}
    for setting in settings:
        families.setdefault(tuple(setting.get(name) for name in _CHOOSERS), []).append(setting)
    return [
        name
        for name in dict.fromkeys([*FLAGS, *(name for setting in settings for name in setting)])
        if any(len(values_of(name, among)) > 1 for among in ([settings] if name in _CHOOSERS else families.values()))
    ]


def _warn_if_unreachable(data: Dataset, activation: str) -> None:
    """Not an error, since noise may put a few targets just outside."""
    if data.coding.targets.task.kind == "regression" and activation in OUTPUT_RANGES:
        (low, high), y = OUTPUT_RANGES[activation], data.y[data.rows["train"]]
        if y.min() < low or y.max() > high:
            warnings.warn(
                f"targets span {y.min():g} to {y.max():g}, but output_activation={activation} only reaches "
                f"{low:g} to {high:g}; rescale them, or use a linear output",
                stacklevel=4,
            )


def _as_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise SetupError(f"model is a {type(model).__name__}; give a Model, such as jaxnets.models.mlp()")
    return model


def _as_loss(loss: Any) -> Loss:
    return loss if isinstance(loss, Loss) else LOSSES[checks.choice("loss", loss, LOSSES)]()


def _as_rules(rule: Any, name: str | None = None) -> Any:
    if isinstance(rule, Sweep):
        return Sweep(tuple(_as_rules(one, str(number)) for number, one in enumerate(rule.values)))
    if callable(rule):
        raise SetupError("rule is a function; call it, as in jaxnets.rules.sgd(lr=0.1) or optax.adam(0.001)")
    return rule if isinstance(rule, Rule) else from_optax(rule, name=name)
