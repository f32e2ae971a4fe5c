"""Sequences as users hold them (a list of any lengths, or a padded array), and as one zero-padded array."""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from jaxnets.core.errors import SetupError
from jaxnets.data.arrays import as_array, as_inputs, as_targets

Lengths = Int[np.ndarray, " examples"]


class Padded(NamedTuple):
    x: Shaped[np.ndarray, "examples *features"]
    #: None for inputs that are not sequences.
    lengths: Lengths | None


def real_steps(lengths: Lengths, steps: int) -> Bool[np.ndarray, "examples steps"]:
    return np.arange(steps) < lengths[:, None]


def are_sequences(x: Any) -> bool:
    """Whether `x` can only be sequences: matrices of unequal length, or three axes that end in whole steps of NaN."""
    if is_ragged(x):
        return np.ndim(next(iter(x))) == 2
    x = as_array("x", x)
    return x.ndim == 3 and x.dtype.kind == "f" and bool(np.isnan(x[:, -1]).all(1).any())


def has_step_axis(x: Any, y: Any) -> bool:
    """Whether the second axis of `y` could be the steps of `x`."""
    if is_ragged(y) or is_ragged(x):
        return len(x) == len(y) and all(np.shape(one)[:1] == (len(steps),) for steps, one in zip(x, y, strict=True))
    return np.ndim(x) > 1 and np.ndim(y) > 1 and np.shape(x)[1] == np.shape(y)[1] > 1


def pad(name: str, value: Any, lengths: Any = None) -> Padded:
    """Checked sequences, as (examples, steps, features). Whatever stood in the padding is now zero."""
    if is_ragged(value):
        if lengths is not None:
            raise SetupError(f"{name} already has sequences of their own lengths; leave the lengths out")
        if len({np.shape(one)[1:] for one in value}) > 1:
            raise SetupError(f"the sequences of {name} differ in their features; give each as (steps, features)")
        found = np.array([len(one) for one in value])
        frames = as_inputs(f"{name}, its sequences end to end,", np.concatenate([np.asarray(one) for one in value]))
        checked = _checked(name, found, len(found), int(found.max()))
        return Padded(scatter(frames.reshape(len(frames), -1), checked), found)
    x = as_array(name, value)
    if x.ndim < 2:
        raise SetupError(f"{name} has shape {x.shape}; give sequences as (examples, steps, features), or in a list")
    x = x.reshape(*x.shape[:2], -1)
    if lengths is None and x.dtype.kind == "f":
        lengths = x.shape[1] - np.logical_and.accumulate(np.isnan(x).all(2)[:, ::-1], 1).sum(1)
    found = _checked(name, np.full(len(x), x.shape[1]) if lengths is None else lengths, *x.shape[:2])
    if x.dtype.kind in "biuf" and (found < x.shape[1]).any():
        x = np.where(real_steps(found, x.shape[1])[..., None], x, np.zeros((), x.dtype))
    return Padded(as_inputs(name, x), found)


def step_targets(name: str, y: Any, inputs: Padded) -> Shaped[np.ndarray, "answers *outputs"]:
    """The targets of all real steps, one sequence after another."""
    assert inputs.lengths is not None
    if is_ragged(y):
        if [len(one) for one in y] == inputs.lengths.tolist():
            return as_targets(name, np.concatenate([np.asarray(one) for one in y]))
    elif (array := as_array(name, y)).shape[:2] == inputs.x.shape[:2]:
        return as_targets(name, array[real_steps(inputs.lengths, array.shape[1])])
    raise SetupError(
        f"{name} does not have a target for each step of each sequence; correct it, or set labels=sequence"
    )


def scatter(
    values: Shaped[np.ndarray, "answers *rest"], lengths: Lengths
) -> Shaped[np.ndarray, "examples steps *rest"]:
    """From one sequence after another to a zero-padded array."""
    padded = np.zeros((len(lengths), lengths.max(), *values.shape[1:]), values.dtype)
    padded[real_steps(lengths, lengths.max())] = values
    return padded


def to_steps(array: Shaped[np.ndarray, "examples steps *rest"], steps: int) -> np.ndarray:
    """With more padding, or less."""
    if array.shape[1] >= steps:
        return array[:, :steps]
    return np.pad(array, [(0, 0), (0, steps - array.shape[1]), *[(0, 0)] * (array.ndim - 2)])


def unpad(array: Shaped[np.ndarray, "examples steps *rest"], lengths: Lengths | None) -> Any:
    """One array if the sequences are equally long, else a list of them."""
    if lengths is None or (lengths == lengths[0]).all():
        return array if lengths is None else array[:, : lengths[0]]
    return [one[:length] for one, length in zip(array, lengths, strict=True)]


def is_ragged(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (getattr(value, "dtype", None) == np.dtype(object) and value.ndim == 1)
    if not is_list or not all(isinstance(one, Sized) and not isinstance(one, str | bytes) for one in value):
        return False
    return len({len(one) for one in value}) > 1


def _checked(name: str, lengths: Any, examples: int, steps: int) -> Lengths:
    found = as_array(f"the lengths of {name}", lengths).reshape(-1)
    if len(found) != examples or found.dtype.kind not in "iuf":
        raise SetupError(f"the lengths of {name} must be {examples:,} numbers, one for each sequence; correct them")
    if (wrong := ~np.isin(found, np.arange(1, steps + 1))).any():
        raise SetupError(
            f"sequence {wrong.argmax()} of {name} has length {found[wrong.argmax()]:g}; "
            f"give each a whole length from 1 to {steps}"
        )
    return found.astype(np.int32)
