"""Whether the parts of a recipe can work together, and on this data."""

import warnings
from typing import Any

import jax

from jaxnets.core.activations import OUTPUT_RANGES
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Outline
from jaxnets.core.model import Weights
from jaxnets.data import Dataset
from jaxnets.engine.reading import starting_shapes
from jaxnets.engine.recipe import Recipe
from jaxnets.engine.sources import Sources
from jaxnets.objectives import Problem
from jaxnets.objectives.distances import Distance
from jaxnets.rules.descent import Descent
from jaxnets.rules.error_correction import Perceptron


def check_parts(recipe: Recipe, outline: Outline) -> None:
    train = outline.train
    problem, weights = Problem(recipe.model, recipe.loss, train), starting_shapes(recipe.model, outline)
    recipe.loss.check(train.task, recipe.model.output_activation)
    if isinstance(recipe.loss, Distance) and not recipe.model.usual_loss:
        raise SetupError(
            f"loss={recipe.loss.name} needs Euclidean output units; use lenet5 with head=rbf, or another loss"
        )
    jax.eval_shape(_sample_tally, problem, weights)
    recipe.rule.unwrapped.check(problem, weights, recipe.batch(train.size), recipe.order)


def check_batches(recipe: Recipe, data: Dataset) -> None:
    """What is done to a batch on its way to the rule must suit both."""
    rule = recipe.rule.unwrapped
    if isinstance(rule, Descent) and (recipe.distortion is not None or recipe.is_mixed):
        raise SetupError(
            f"optimizer={rule.name} compares one loss with the next, which distortions or bfloat16 would blur; "
            "drop them, or use adam"
        )
    if data.streams and (
        isinstance(rule, Descent | Perceptron) or recipe.model.reads_all_examples or recipe.batch_size == "full"
    ):
        raise SetupError(
            "this model, optimizer or batch size needs all the examples at once, but the images are streamed; "
            "use stream=never or a smaller image_size, or another of those"
        )
    if recipe.distortion is not None and (data.x.ndim not in (3, 4) or data.coding.sequences):
        raise SetupError(f"distortions need images, but the data is {data!r}; drop them, or reshape x")
    if recipe.distortion is not None and recipe.loss.mu:
        raise SetupError("the slopes of an image do not hold once it is distorted; drop the distortions, or set mu=0")


def check_sources(vary: Sources, data: Dataset) -> None:
    if vary.split and not (data.splitter and data.splitter.is_random):
        raise SetupError("vary has split, but no split of this data is drawn at random; drop it, or hold rows out")
    if vary.order and data.streams:
        raise SetupError("vary has order, but streamed images come in one order for all; drop it, or use stream=never")


def warn_if_unreachable(data: Dataset, activation: str) -> None:
    """Not an error, since noise may put a few targets just outside."""
    if data.coding.targets.task.kind == "regression" and activation in OUTPUT_RANGES:
        (low, high), y = OUTPUT_RANGES[activation], data.y[data.rows["train"]]
        if y.min() < low or y.max() > high:
            warnings.warn(
                f"targets span {y.min():g} to {y.max():g}, but output_activation={activation} only reaches "
                f"{low:g} to {high:g}; rescale them, or use a linear output",
                stacklevel=4,
            )


def _sample_tally(problem: Problem, weights: Weights) -> Any:
    """Tracing it shows a fault in the model or the loss. As a named function, it is traced once for its shapes."""
    return problem.tally(weights, problem.train.spaced(2))
