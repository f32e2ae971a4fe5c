"""The flags of `jaxnets train`, and their values as text. This imports no JAX, so that help is instant."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxnets.core.errors import SetupError
from jaxnets.core.sweeps import Sweep


class Kind(NamedTuple):
    parse: Callable[[str], Any]
    expected: str


def _whole(text: str) -> int:
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


NUMBER = Kind(float, "a number, with a point for decimals")
WHOLE = Kind(_whole, "a whole number")
NAME = Kind(str.lower, "a name")
TEXT = Kind(str, "a name or a path")
WIDTHS = Kind(lambda text: tuple(map(int, re.split("[xX\u00d7]", text))), "layer widths, such as 300x100")
BATCH = Kind(lambda text: "full" if text.lower() == "full" else _whole(text), "a whole number or full")


class Flag(NamedTuple):
    kind: Kind
    #: For the help alone: the Python API owns the defaults, and a test holds the two together.
    default: str | None
    help: str


DATA = {
    "data": Flag(TEXT, "digits", "a built-in name (see jaxnets list), or an .npz file"),
    "data_dir": Flag(TEXT, None, "where named sets are found or downloaded; else $JAXNETS_DATA, else the user cache"),
    "task": Flag(NAME, None, "classification or regression; else float targets mean regression"),
    "validation": Flag(NUMBER, "0.1", "fraction held out where the data has no validation set; 0 for none"),
    "test": Flag(NUMBER, "0.2", "fraction held out where the data has no test set; 0 for none"),
    "split_seed": Flag(WHOLE, "0", "picks the held-out rows, which all members share"),
    "scale": Flag(NAME, "all", "what is standardised: all, inputs, targets or none"),
}
MODEL = {
    "model": Flag(NAME, "mlp", "linear or mlp"),
    "hidden": Flag(WIDTHS, "100", "widths of the hidden layers, such as 300x100"),
    "activation": Flag(NAME, "relu", "of the hidden units: relu, sigmoid, tanh, gelu, ..."),
    "output_activation": Flag(NAME, "linear", "linear, sigmoid, tanh, relu, softplus or softmax"),
    "initialiser": Flag(NAME, "glorot_uniform", "of the weights: he_normal, lecun_normal, uniform, ..."),
    "init_scale": Flag(NUMBER, "1", "multiplies the starting weights"),
    "dropout": Flag(NUMBER, "0", "probability of dropping a hidden unit"),
    "input_dropout": Flag(NUMBER, "0", "probability of dropping an input"),
}
LOSS = {
    "loss": Flag(NAME, None, "cross_entropy or squared; else the one that suits the task"),
    "reduction": Flag(NAME, "mean", "whether a step follows the mean or the sum over its batch"),
}
OPTIMIZER = {
    "optimizer": Flag(NAME, "adam", "sgd, adam or adamw"),
    "lr": Flag(NUMBER, None, "learning rate; else 0.003 for adam and adamw, 0.05 for sgd"),
    "momentum": Flag(NUMBER, "0", "for sgd"),
    "momentum_rule": Flag(NAME, "baltes", "for sgd: baltes (as in optax), maji or nesterov"),
    "beta1": Flag(NUMBER, "0.9", "for adam and adamw: decay of the gradient's mean"),
    "beta2": Flag(NUMBER, "0.999", "for adam and adamw: decay of the squared gradient's mean"),
    "epsilon": Flag(NUMBER, "1e-8", "for adam and adamw: added to the step's denominator"),
    "weight_decay": Flag(NUMBER, None, "adds weight_decay * w to the gradient of weights; adamw decouples it (0.01)"),
}
SCHEDULE = {
    "schedule": Flag(NAME, "constant", "plateau, cosine, linear, one_cycle, exponential, step or constant"),
    "warmup": Flag(NUMBER, "0", "epochs over which the rate first rises from zero"),
    "lr_decay": Flag(NUMBER, None, "for plateau (0.5), exponential (0.95) and step (0.1): the rate's factor"),
    "decay_epochs": Flag(WHOLE, None, "for plateau (5), exponential (1) and step (30): the epochs to each fall"),
}
TRAINING = {
    "batch_size": Flag(BATCH, "32", "examples in a step: 1 for online learning, or full"),
    "order": Flag(NAME, "permuted", "of the examples: permuted, fixed or replacement"),
    "epochs": Flag(WHOLE, "200", "the most epochs"),
    "patience": Flag(WHOLE, "20", "epochs without gain before a member stops; 0 for never"),
    "monitor": Flag(NAME, "loss", "what counts as gain on the validation data: loss or error"),
    "keep": Flag(NAME, "best", "the weights of the best epoch on validation data, or of the last"),
    "target_loss": Flag(NUMBER, "0", "a member has converged once its training loss is this low; 0 for never"),
}
RUN = {
    "seeds": Flag(WHOLE, "10", "how many seeds to train at each setting"),
    "first_seed": Flag(WHOLE, "0", "the number of the first seed"),
    "precision": Flag(NAME, "float32", "float32 or float64"),
    "out": Flag(TEXT, None, "the run directory; else a new one under runs/"),
}

SECTIONS = {
    "Data": DATA,
    "Model": MODEL,
    "Loss": LOSS,
    "Optimizer": OPTIMIZER,
    "Learning-rate schedule": SCHEDULE,
    "Training": TRAINING,
    "Run": RUN,
}
FLAGS = {name: flag for section in SECTIONS.values() for name, flag in section.items()}
#: Stands in the `config.flags` of a run that flags cannot describe, so that it is never replayed wrongly.
UNREPLAYABLE = "unreplayable"


def parse(name: str, text: str) -> Any:
    """A flag's value, or a sweep if it is a comma list."""
    kind = FLAGS[name].kind
    items = [text] if kind is TEXT else [item.strip() for item in text.split(",")]
    if len(items) > 1 and name in DATA | RUN:
        raise SetupError(f"--{name}={text} is a list, but this flag cannot be swept; give {kind.expected}")
    try:
        if not all(items):
            raise ValueError(text)
        values = tuple(kind.parse(item) for item in items)
    except ValueError:
        raise SetupError(f"--{name}={text} is not understood; give {kind.expected}") from None
    return values[0] if len(values) == 1 else Sweep(values)


def plain(value: Any) -> int | float | str:
    """An option's value as tables and JSON hold it. Its text parses back to the same value."""
    if isinstance(value, tuple | list):
        return plain(value[0]) if len(value) == 1 else "x".join(map(str, value))
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return value if isinstance(value, int | float | str) else str(getattr(value, "__name__", value))
