"""Networks that differ only in the order and the signs of their hidden units."""

import dataclasses

import jax
import numpy as np
import pandas as pd

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.core.model import Model, Weights
from jaxnets.models.feedforward import FeedForward
from jaxnets.models.radial import RBF
from jaxnets.models.recurrent import RNN
from jaxnets.models.sequential import Sequential
from jaxnets.run.ensemble import Ensemble, require_ensemble

Layers = list[dict[str, np.ndarray]]

# For each activation with f(-a) = c - f(a), that c.
_REFLECTIONS = {"tanh": 0, "lecun_tanh": 0, "linear": 0, "sigmoid": 1}


def align(ensemble: Ensemble, to: Ensemble | None = None) -> Ensemble:
    """The members, computing what they did, with their hidden units in the order and signs nearest to `to`.

    `to` is one member, such as `ensemble.member(seed=3)`; by default the first. Units are matched by their
    weights, a layer at a time from the input. Signs flip only where the activation allows: tanh, linear and,
    in an mlp, sigmoid; and never in the layer that `readout="max"` reads.
    """
    members = _layers(require_ensemble(ensemble))
    reference = _layers(ensemble if to is None else require_ensemble(to))
    if to is not None and (len(to.members) > 1 or _shapes(reference) != _shapes(members)):
        raise SetupError("align needs `to` to be one member of the same shape; give ensemble.member(seed=...)")
    target = _member(reference, next(iter(ensemble.healthy), 0) if to is None else 0)
    for place in ensemble.healthy:
        for layer, moved in zip(members, _aligned(_member(members, place), target, ensemble.model), strict=True):
            for name in layer:
                layer[name][place] = moved[name]
    params = {f"layer{depth}": layer for depth, layer in enumerate(members)}
    weights = Weights(jax.tree.map(lambda array: array.astype(ensemble.precision), params), ensemble.weights.state)
    return dataclasses.replace(ensemble, weights=weights)


def distinct_solutions(ensemble: Ensemble, tolerance: float = 0.05) -> pd.DataFrame:
    """A row for each solution, commonest first: the `seed` that stands for it, its `count`, and all its `seeds`.

    In order of training loss, each member joins the nearest solution whose weights, once aligned, are within
    `tolerance` of its own, relative to their length; or else starts one. Diverged members are in none.
    """
    members, tolerance = _layers(require_ensemble(ensemble)), checks.number("tolerance", tolerance)
    losses = np.asarray(ensemble.members.get("train_loss", np.zeros(len(ensemble.members))))
    # No order or sign changes these, and two nets are at least as far apart as theirs are.
    sizes = [
        np.abs(array).reshape(len(array), -1) for layer in members for name, array in layer.items() if name != "bias"
    ]
    signatures = np.hstack([np.sort(array) for array in sizes])
    solutions: dict[int, list[int]] = {}
    for place in sorted(ensemble.healthy, key=losses.__getitem__):
        own, leaders = _member(members, place), np.array(list(solutions), int)
        reach = tolerance * np.linalg.norm(_flat(own))
        distances = {}
        for leader in leaders[np.linalg.norm(signatures[leaders] - signatures[place], axis=1) <= reach]:
            moved = _aligned(_member(members, leader), own, ensemble.model)
            distances[leader] = np.linalg.norm(_flat(moved) - _flat(own))
        near = [leader for leader in distances if distances[leader] <= reach]
        solutions.setdefault(min(near, key=distances.__getitem__, default=place), []).append(place)
    seeds = ensemble.members["seed"].to_numpy()
    rows = [(seeds[leader], len(places), sorted(seeds[places].tolist())) for leader, places in solutions.items()]
    table = pd.DataFrame(rows, columns=["seed", "count", "seeds"])
    return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)


def _layers(ensemble: Ensemble) -> Layers:
    """A copy, members first."""
    if not isinstance(ensemble.model, FeedForward | RBF | Sequential):
        raise SetupError("hidden units can be swapped only in an untied mlp, rbf, tdnn or rnn; probe one of those")
    stack = (ensemble.params[f"layer{depth}"] for depth in range(len(ensemble.params)))
    return [{name: np.array(array, np.float64) for name, array in layer.items()} for layer in stack]


def _member(members: Layers, place: int) -> Layers:
    return [{name: array[place].copy() for name, array in layer.items()} for layer in members]


def _shapes(members: Layers) -> list[dict[str, tuple[int, ...]]]:
    return [{name: array.shape[1:] for name, array in layer.items()} for layer in members]


def _flat(layers: Layers) -> np.ndarray:
    return np.concatenate([array.reshape(-1) for layer in layers for array in layer.values()])


def _aligned(layers: Layers, target: Layers, model: Model) -> Layers:
    from scipy.optimize import linear_sum_assignment

    offset = _REFLECTIONS.get(str(model.hidden_activation))
    # Before the first step all units are zero, which a reflected sigmoid would have to see as one.
    is_symmetric = offset == 0 or (offset is not None and not model.reads_sequences)
    reads_peaks = isinstance(model, Sequential) and model.readout == "max"
    for depth in range(len(layers) - 1):
        # The peak of a reflected unit is the trough of the original, which the output layer never saw.
        flips = is_symmetric and not (reads_peaks and depth == len(layers) - 2)
        likeness = _profiles(target, depth) @ _profiles(layers, depth).T
        units, order = linear_sum_assignment(np.abs(likeness) if flips else likeness, maximize=True)
        signs = np.where(flips & (likeness[units, order] < 0), -1, 1)
        layer, above = {name: (array[order].T * signs).T for name, array in layers[depth].items()}, layers[depth + 1]
        if isinstance(model, RNN) and model.feedback == "elman":
            layer["recurrent"] = layer["recurrent"][:, order] * signs
        # A time-delay layer has a block of columns for each tap.
        outgoing = above["weight"].reshape(len(above["weight"]), -1, len(order))[..., order]
        above["bias"] = above["bias"] + (offset or 0) * outgoing[..., signs < 0].sum((1, 2))
        layers[depth], above["weight"] = layer, (outgoing * signs).reshape(above["weight"].shape)
    return layers


def _profiles(layers: Layers, depth: int) -> np.ndarray:
    """A row for each unit, of those of its weights whose other ends are already in order."""
    rows = [array.reshape(len(array), -1) for name, array in layers[depth].items() if name != "recurrent"]
    return np.hstack([*rows, layers[-1]["weight"].T] if depth == len(layers) - 2 else rows)
