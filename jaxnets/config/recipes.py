"""From the arguments of `train` to a checked recipe for each setting, with every default filled in."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxnets import models, objectives
from jaxnets.config import feasibility
from jaxnets.config.assemble import Unnamed, build
from jaxnets.config.settings import Setting, describe, values_of
from jaxnets.core import checks, limits
from jaxnets.core.activations import THRESHOLDS
from jaxnets.core.errors import SetupError
from jaxnets.core.model import Model
from jaxnets.core.sweeps import Sweep, at_random, each, expand, in_step, size
from jaxnets.data import Dataset
from jaxnets.engine.distortion import Distortion
from jaxnets.engine.recipe import ORDERS, Recipe, cohorts
from jaxnets.engine.sources import Sources, sources
from jaxnets.kernels.backend import precision_scope, stored_type
from jaxnets.models.own import Custom
from jaxnets.objectives import Loss
from jaxnets.rules import Rule, from_optax
from jaxnets.rules.stopping import Stopping

PRECISIONS = ("bfloat16", "float32", "float64")
# The check of each option of training, in the order in which settings vary.
_TRAINING: dict[str, Callable[[str, Any], Any]] = {
    "patience": functools.partial(checks.count, least=0),
    "target_loss": checks.number,
    "monitor": functools.partial(checks.choice, known=("loss", "error")),
    "keep": functools.partial(checks.choice, known=("best", "last")),
    "epochs": checks.count,
    "batch_size": lambda name, value: each(lambda size: size if size == "full" else checks.count(name, size), value),
    "order": functools.partial(checks.choice, known=ORDERS),
    "vary": lambda _, value: sources(value),
}


class Study(NamedTuple):
    recipes: list[Recipe]
    settings: list[Setting]
    #: As the models read it, which may be as sequences.
    data: Dataset
    precision: str


def make_recipes(
    data: Dataset,
    *,
    model: Any,
    rule: Any = None,
    loss: Any = None,
    distortion: Any = None,
    search: str | None = None,
    trials: int | None = None,
    search_seed: int | None = None,
    **training: Any,
) -> tuple[list[Recipe], Dataset]:
    """One recipe for each point of the search. A `training` option of None takes the default of the setting's rule."""
    grid = {"model": each(as_model, model), "loss": each(as_loss, loss), "rule": _as_rules(rule)}
    grid["distortion"] = each(_as_distortion, distortion)
    grid |= {name: check(name, training[name]) for name, check in _TRAINING.items() if training.get(name) is not None}
    points = _points(grid, search, trials, search_seed)
    # A grid repeats the same objects, which need resolving only once.
    distinct = {id(point["model"]): point["model"] for point in points}
    resolved, data = resolve_models(Sweep(tuple(distinct.values())), data)
    own: dict[int, Any] = dict(zip(distinct, resolved, strict=True))
    return [_recipe(data, **point | {"model": own[id(point["model"])]}) for point in points], data


def _points(grid: dict[str, Any], search: Any, trials: Any, seed: Any) -> list[dict[str, Any]]:
    if any(isinstance(option, Sweep) for option in (search, trials, seed)):
        raise SetupError("search, trials and search_seed cannot be swept; give one value for each")
    is_zipped = checks.choice("search", search or "grid", ("grid", "zip")) == "zip"
    if (trials is None and seed is not None) or (trials is not None and is_zipped):
        raise SetupError("trials are drawn from a grid, by search_seed; set trials, and leave search at grid")
    if is_zipped:
        return in_step(grid)
    count = size(grid) if trials is None else checks.count("trials", trials)
    limits.require(count, limits.MOST_SETTINGS, "settings", "draw some of them with trials")
    return expand(grid) if trials is None else at_random(grid, count, checks.count("search_seed", seed or 0, least=0))


def make_study(data: Dataset, precision: str | None, **arguments: Any) -> Study:
    """The recipes of `make_recipes`, refused unless every one can work."""
    recipes, data = make_recipes(data, **arguments)
    settings = [describe(recipe) for recipe in recipes]
    if "val" not in data.rows and "error" in values_of("monitor", settings):
        raise SetupError("monitor=error would be ignored without validation data; drop it, or set validation")
    if precision is None:
        precision = max((one.rule.unwrapped.defaults(True).precision for one in recipes), key=PRECISIONS.index)
    precision = checks.choice("precision", precision, PRECISIONS)
    recipes = [recipe.replace(_mixed=precision == "bfloat16") for recipe in recipes]
    with precision_scope(precision):
        for numbers in cohorts(recipes):
            # The checks read the shapes, which a cohort shares, and whether slopes count at all.
            for recipe in {bool(recipes[number].loss.mu): recipes[number] for number in numbers}.values():
                feasibility.check_parts(recipe, data.outline(stored_type(precision)))
                feasibility.check_batches(recipe, data)
    for vary in {recipe.vary for recipe in recipes if recipe.vary is not None}:
        feasibility.check_sources(vary, data)
    for activation in dict.fromkeys(recipe.model.output_activation for recipe in recipes):
        feasibility.warn_if_unreachable(data, activation)
    if len({tuple(setting.items()) for setting in settings}) < len(recipes):
        raise SetupError("a sweep holds the same setting twice; remove the repeat, or give your own parts each a name")
    return Study(recipes, settings, data, precision)


def resolve_models(model: Any, data: Dataset) -> tuple[list[Model], Dataset]:
    """Each model of a sweep fitted to the data's shapes, and the data as they read it."""
    if not isinstance(data, Dataset):
        raise SetupError(f"data is a {type(data).__name__}; make it with jaxnets.data.load or from_arrays")
    given = expand(each(as_model, model))
    resolved = [one.resolve(data.outline("float32")) for one in given]
    if any(one.reads_sequences for one in resolved) and (as_read := data.as_sequences()) is not data:
        if not all(one.reads_sequences for one in resolved):
            raise SetupError(
                "only some of these models read x as sequences, which would change how it is scaled for the others; "
                "set labels=sequence, or train them apart"
            )
        return [one.resolve(as_read.outline("float32")) for one in given], as_read
    if any(isinstance(one, Custom) for one in resolved) and _may_be_sequences(data):
        raise SetupError(
            "x has three axes, and its last holds quantities of very different sizes; set labels=sequence if these "
            "are sequences, or give images a last axis for their channel"
        )
    return resolved, data


def _may_be_sequences(data: Dataset) -> bool:
    """Taken for grey images, all their features would share one scale."""
    if (
        data.x.ndim != 3
        or data.x.dtype.kind != "f"
        or data.coding.sequences
        or data.options["scale"] in ("none", "targets")
    ):
        return False
    spreads = data.x[data.rows["train"][:1000]].std((0, 1))
    return bool(spreads.max() > 10 * spreads.min())


def as_model(model: Any) -> Any:
    if isinstance(model, str):
        return build("model", {"model": model})
    return model if isinstance(model, Model) else models.custom(model)


def as_loss(loss: Any) -> Any:
    if isinstance(loss, str):
        return build("loss", {"loss": loss})
    if loss in objectives.LOSSES.values():
        return loss()
    return Unnamed() if loss is None else loss if isinstance(loss, Loss | Unnamed) else objectives.custom(loss)


def _recipe(
    data: Dataset,
    model: Model,
    loss: Loss | Unnamed,
    rule: Rule | Unnamed,
    distortion: Distortion | None,
    vary: Sources | None = None,
    **training: Any,
) -> Recipe:
    task, is_threshold = data.coding.targets.task, model.output_activation in THRESHOLDS
    if isinstance(rule, Unnamed):
        rule = rule.named("optimizer", "perceptron" if is_threshold else "adam")
    assert isinstance(rule, Rule)
    defaults = rule.defaults("val" in data.rows)
    if isinstance(loss, Unnamed):
        usual = "squared" if task.kind == "regression" or is_threshold else "cross_entropy"
        loss = loss.named("loss", model.usual_loss or defaults.loss or usual)
    assert isinstance(loss, Loss)
    if data.slopes is None and loss.mu is not None:
        raise SetupError("mu would be ignored, as the data has no slopes; drop it, or add dy_dx to the data")
    if data.slopes is not None and loss.mu is None:
        loss = loss.replace(mu=1.0)
    chosen = defaults._asdict() | training
    stopping = Stopping(rule, *(chosen[name] for name in ("patience", "target_loss", "monitor", "keep")))
    loss = loss.resolve(task, model.output_activation)
    return Recipe(model, loss, stopping, distortion, chosen["epochs"], chosen["batch_size"], chosen["order"], vary)


def _as_distortion(distortion: Any) -> Distortion | None:
    if not isinstance(distortion, Distortion | None):
        raise SetupError(f"distortion is a {type(distortion).__name__}; give one such as jaxnets.distortion(shift=2)")
    return distortion


def _as_rules(rule: Any, name: str | None = None) -> Any:
    if isinstance(rule, Sweep):
        return Sweep(tuple(_as_rules(one, str(number)) for number, one in enumerate(rule.values)))
    if isinstance(rule, str):
        return build("optimizer", {"optimizer": rule})
    if callable(rule):
        raise SetupError("rule is a function; call it, as in jaxnets.rules.sgd(lr=0.1) or optax.adam(0.001)")
    return Unnamed() if rule is None else rule if isinstance(rule, Rule | Unnamed) else from_optax(rule, name=name)
