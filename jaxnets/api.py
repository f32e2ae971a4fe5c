"""`train`: the one call that joins data, settings, the engine and the store."""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Callable

import numpy as np
import optax

import jaxnets
from jaxnets.config import replay
from jaxnets.config.settings import describe, make_recipes, swept_options
from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.core.model import Model
from jaxnets.core.progress import Progress
from jaxnets.core.sweeps import Sweep, Swept
from jaxnets.data import Dataset
from jaxnets.engine.plan import Plan
from jaxnets.engine.population import train_population
from jaxnets.objectives import Loss
from jaxnets.report.progress import progress_display
from jaxnets.rules import Rule, adam
from jaxnets.run.results import Run
from jaxnets.store import directory
from jaxnets.store.record import Record

MOST_MEMBERS = 10_000_000


def train(
    model: Swept[Model],
    data: Dataset,
    rule: Swept[Rule | optax.GradientTransformation] | None = None,
    *,
    loss: Swept[Loss | str] | None = None,
    seeds: int = 10,
    first_seed: int = 0,
    batch_size: Swept[int | str] = 32,
    order: Swept[str] = "permuted",
    epochs: Swept[int] = 200,
    patience: Swept[int] = 20,
    monitor: Swept[str] = "loss",
    keep: Swept[str] = "best",
    target_loss: Swept[float] = 0.0,
    precision: str = "float32",
    out: str | os.PathLike[str] | None = None,
    progress: bool | Callable[[Progress], None] = False,
    plan: Plan | None = None,
) -> Run:
    """Train `seeds` networks at every setting. Any `Swept` argument, or option of one, may be a `sweep`.

    Args:
        model: From `jaxnets.models`.
        data: From `jaxnets.data.load` or `from_arrays`.
        rule: From `jaxnets.rules`, or any optax transformation. Adam by default.
        loss: From `jaxnets.objectives`, or its name. Cross-entropy for classes, else squared error.
        seeds: How many seeds, numbered from `first_seed`.
        batch_size: Examples in a step, or "full". A last partial batch is used.
        order: "permuted" afresh each epoch, "fixed", or drawn with "replacement".
        epochs: The most epochs.
        patience: Epochs without gain before a member stops; 0 for never.
        monitor: Whether gain is in the validation "loss" or "error". Without validation data it is in
            the training loss.
        keep: The weights of each member's "best" epoch on validation data, or of its "last".
        target_loss: The training loss at which a member has converged; 0 for never.
        precision: "float32" or "float64".
        out: A directory to store the run in. Nothing is written without it.
        progress: True to show progress on standard error, or a function to call with it.
        plan: Overrides the automatic execution plan.

    Raises:
        SetupError: Before any training, for a setting that cannot be used.
    """
    if not isinstance(data, Dataset):
        raise SetupError(f"data is a {type(data).__name__}; make it with jaxnets.data.load or from_arrays")
    if any(isinstance(option, Sweep) for option in (seeds, first_seed, precision)):
        raise SetupError("seeds, first_seed and precision cannot be swept; give one value for each")
    seeds, first_seed = checks.count("seeds", seeds), checks.count("first_seed", first_seed, least=0)
    precision = checks.choice("precision", precision, ("float32", "float64"))
    recipes = make_recipes(
        data,
        model=model,
        rule=adam() if rule is None else rule,
        loss=loss,
        batch_size=batch_size,
        order=order,
        epochs=epochs,
        patience=patience,
        monitor=monitor,
        keep=keep,
        target_loss=target_loss,
    )
    if (members := seeds * len(recipes)) > MOST_MEMBERS:
        raise SetupError(f"{members:,} members is over the limit of {MOST_MEMBERS:,}; use fewer seeds or settings")
    settings, numbers = [describe(recipe) for recipe in recipes], range(first_seed, first_seed + seeds)
    flagfile = replay.flagfile(settings, data, {"seeds": seeds, "first_seed": first_seed, "precision": precision})

    with contextlib.ExitStack() as stack:
        write = None if out is None else stack.enter_context(directory.claim(out, flagfile))
        report = stack.enter_context(progress_display(repr(data), members)) if progress is True else progress or None
        results = train_population(recipes, np.array(numbers), data, precision, plan or Plan(), report)
        record = Record(
            settings,
            swept_options(settings),
            numbers,
            precision,
            data.provenance(),
            data.coding,
            flagfile,
            _versions(),
            results,
        )
        if write:
            write(record)
    return Run(record, [part for recipe in recipes for part in (recipe.model, recipe.loss)])


def _versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "optax", "flax", "numpy")}
    return {"jaxnets": jaxnets.__version__, "python": platform.python_version(), **libraries}
