"""The flags of `jaxnets train`, and their values as text. This imports no JAX, so that help is instant."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxnets.core.errors import SetupError
from jaxnets.core.sweeps import Sweep, evenly_spaced, log_spaced


class Kind(NamedTuple):
    parse: Callable[[str], Any]
    expected: str


def _whole(text: str) -> int:
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def _sizes(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.split("[xX\u00d7]", text)))


NUMBER = Kind(float, "a number, with a point for decimals")
WHOLE = Kind(_whole, "a whole number")
NAME = Kind(str.lower, "a name")
CHOICE = Kind(lambda text: text if ":" in text else text.lower(), "a name, or module:name")
#: Never swept, so it may hold commas.
TEXT = Kind(str, "a name or a path")
SWITCH = Kind(bool, "no value")
SIZES = Kind(_sizes, "a number for each layer, such as 3x5")
WIDTHS = Kind(lambda text: "auto" if text.lower() == "auto" else _sizes(text), "layer widths, such as 300x100, or auto")
BATCH = Kind(lambda text: "full" if text.lower() == "full" else _whole(text), "a whole number or full")


class Flag(NamedTuple):
    kind: Kind
    #: For the help alone: the Python API owns the defaults, and a test holds the two together.
    default: str | None
    help: str


#: How a table's file is read.
TABLE_FILE = {
    "sheet": Flag(TEXT, None, "of a workbook; else the only one that has the target"),
    "header_row": Flag(WHOLE, None, "the number of the row of names, or 0 for none; else from the file"),
    "skip_rows": Flag(TEXT, None, "rows to leave out, such as units or totals: 2,152"),
    "delimiter": Flag(TEXT, None, "comma, semicolon, tab, pipe or space; else from the file"),
    "encoding": Flag(TEXT, None, "such as cp1251; else UTF-8, UTF-16 or Windows-1252"),
    "decimal": Flag(TEXT, None, "point or comma, where 1,234 could be either"),
    "dates": Flag(NAME, None, "day_first or month_first, where 01/02/2020 could be either"),
}
TABLE = {
    "target": Flag(TEXT, None, "the column to predict, or several with commas between"),
    "columns": Flag(TEXT, None, "the only columns to use as inputs"),
    "ignore": Flag(TEXT, None, "columns to leave out"),
    "categorical": Flag(TEXT, None, "columns whose values are categories, whatever they look like"),
    "weight": Flag(TEXT, None, "the column of each row's weight"),
    "group": Flag(TEXT, None, "rows with one value in this column stay in one split"),
    "time": Flag(TEXT, None, "the latest rows by this column are held out"),
    "numeric": Flag(TEXT, None, "columns of numbers, in which any words count as missing"),
    "missing": Flag(TEXT, None, "more spellings of a missing cell, such as -999,unknown"),
    "missing_target": Flag(NAME, None, "error (the default), drop to leave such rows out, or class to make NA a label"),
    **TABLE_FILE,
}
_ANY_DATA = {
    "data": Flag(
        TEXT, "digits", "a name from jaxnets list, a table (CSV, Parquet, xlsx), .npz, a folder of images, tfds:NAME"
    ),
    "data_dir": Flag(TEXT, None, "where named sets are found or downloaded; else $JAXNETS_DATA, else the user cache"),
    "class_weight": Flag(TEXT, None, "balanced, or weights by label as in sick=5,well=1"),
    "task": Flag(NAME, None, "classification or regression; else float targets mean regression"),
    "validation": Flag(NUMBER, "0.1", "fraction held out where the data has no validation set; 0 for none"),
    "test": Flag(NUMBER, "0.2", "fraction held out where the data has no test set; 0 for none"),
    "folds": Flag(WHOLE, None, "cross-validate: each part is the test set in turn; with --test, the validation set"),
    "split_seed": Flag(WHOLE, "0", "picks the held-out rows, which all members share unless --vary has split"),
    "scale": Flag(NAME, "all", "what is standardised: all, inputs, targets or none"),
    "labels": Flag(NAME, None, "for sequences: a target for each sequence, or each step; else y's shape decides"),
    "window": Flag(WHOLE, None, "forecast the series x from this many past steps, split by time"),
    "horizon": Flag(WHOLE, None, "with --window: how many steps to forecast; else 1"),
    "image_size": Flag(TEXT, None, "for images: 64, or 64x48 for height by width; else from the images"),
    "channels": Flag(WHOLE, None, "for those: 1 or 3; else 1 if every training image is grey"),
    "stream": Flag(NAME, None, "for those: always, never, or auto (the default), which streams above 2 GB"),
}
DATA = _ANY_DATA | TABLE
MODEL = {
    "model": Flag(
        CHOICE, "mlp", "perceptron, linear, mlp, rbf, dag, tdnn, rnn, cnn, lenet5, alexnet, or module:factory"
    ),
    "hidden": Flag(WIDTHS, "100", "widths of the hidden layers, such as 300x100, or auto (tdnn: 32, rnn: 64, cnn: 0)"),
    "activation": Flag(NAME, "relu", "of the hidden units: relu, sigmoid, tanh, gelu, ... (dag, tdnn, rnn: tanh)"),
    "output_activation": Flag(
        NAME, "linear", "linear, sigmoid, tanh, relu, softplus, softmax, step (perceptron) or sign"
    ),
    "initialiser": Flag(NAME, "glorot_uniform", "of the weights: he_normal, lecun_normal, uniform, ..."),
    "init_scale": Flag(NUMBER, "1", "multiplies the starting weights"),
    "dropout": Flag(NUMBER, "0", "probability of dropping a hidden unit"),
    "input_dropout": Flag(NUMBER, "0", "probability of dropping an input"),
    "tie": Flag(TEXT, None, "parameters that share values, such as layer1/weight=layer0/weight.T; join ties with ;"),
    "pretrain_epochs": Flag(WHOLE, None, "for mlp: first train each hidden layer as an autoencoder for this long"),
    "pretrain_lr": Flag(NUMBER, None, "for mlp: Adam's rate in that pretraining; else 0.01"),
    "association": Flag(WHOLE, None, "for perceptron: how many fixed random Boolean units come first"),
    "fan_in": Flag(WHOLE, None, "for perceptron: the inputs of each of those; else 3"),
    "centres": Flag(NAME, None, "for rbf: start from kmeans (the default) or the examples"),
    "gamma": Flag(NUMBER, None, "for rbf: every unit's starting gamma; else from the spacing of the centres"),
    "edges": Flag(TEXT, None, 'for dag: a file with an edge on each line, or text such as "x1>h, x2>h, h>y"'),
    "taps": Flag(SIZES, None, "for tdnn: the steps that a unit sees, for all layers (3) or for each, as in 3x5"),
    "feedback": Flag(NAME, None, "for rnn: elman (the default) or jordan"),
    "truncate": Flag(WHOLE, None, "for rnn: the most steps that a gradient goes back; else all"),
    "readout": Flag(NAME, None, "for tdnn and rnn: mean, max or last over time; else last for forecasts, or mean"),
    "maps": Flag(SIZES, None, "for cnn: the maps of each convolution; else 32x64"),
    "kernel": Flag(SIZES, None, "for cnn: the side of the kernels, for all layers (3) or for each, as in 5x3"),
    "stride": Flag(SIZES, None, "for cnn: of the convolutions, likewise; else 1"),
    "groups": Flag(SIZES, None, "for cnn: of the convolutions, likewise; else 1"),
    "padding": Flag(NAME, None, "for cnn: same (the default) or valid"),
    "pool": Flag(NAME, None, "for cnn: max (the default), sum, average or none"),
    "pool_size": Flag(SIZES, None, "for cnn: the side of the pooling windows; else 2"),
    "pool_stride": Flag(SIZES, None, "for cnn: their stride; else their side"),
    "head": Flag(NAME, None, "for lenet5: rbf (the paper's, and the default) or softmax"),
    "width": Flag(NUMBER, None, "for alexnet: multiplies its maps and units; else 1, or 0.25 for small images"),
}
LOSS = {
    "loss": Flag(CHOICE, None, "cross_entropy, squared, distance, map or module:function; else one that suits"),
    "reduction": Flag(NAME, "mean", "whether a step follows the mean or the sum over its batch"),
    "label_smoothing": Flag(NUMBER, None, "for cross_entropy: the share of a target spread over all classes"),
    "rubbish": Flag(NUMBER, None, "for map: the paper's j; else 15"),
    "mu": Flag(NUMBER, None, "the weight of the error in slopes, where the data has dy_dx; else 1"),
}
OPTIMIZER = {
    "optimizer": Flag(
        NAME, "adam", "sgd, adam, adamw, perceptron, delta, lm, bayes, newton, cg, lbfgs, alternate or sdlm"
    ),
    "lr": Flag(NUMBER, None, "learning rate; else 0.003 for adam and adamw, 0.05 for sgd, 0.1 perceptron, 0.01 delta"),
    "momentum": Flag(NUMBER, "0", "for sgd"),
    "momentum_rule": Flag(NAME, "baltes", "for sgd: baltes (as in optax), maji or nesterov"),
    "beta1": Flag(NUMBER, "0.9", "for adam and adamw: decay of the gradient's mean"),
    "beta2": Flag(NUMBER, "0.999", "for adam and adamw: decay of the squared gradient's mean"),
    "epsilon": Flag(NUMBER, "1e-8", "for adam and adamw: added to the step's denominator"),
    "weight_decay": Flag(NUMBER, None, "adds weight_decay * w to the gradient of weights; adamw decouples it (0.01)"),
    "clip": Flag(NUMBER, "0", "for sgd, adam and adamw: the longest that the whole gradient may be; 0 for no limit"),
    "damping": Flag(NUMBER, None, "for lm and bayes (0.001) and newton (0): the starting damping; for sdlm 0.6"),
    "damping_rule": Flag(NAME, None, "for lm, bayes and newton: nielsen (the default), or marquardt's factors of 10"),
    "solver": Flag(NAME, None, "for those: auto (the default), dense or matrix_free"),
    "inner_steps": Flag(WHOLE, None, "the most in a matrix-free solve (50); for alternate, gradient steps a turn (5)"),
    "formula": Flag(NAME, None, "for cg: polak_ribiere (the default) or fletcher_reeves"),
    "history": Flag(WHOLE, None, "for lbfgs: the steps that it remembers; else 10"),
    "tolerance": Flag(NUMBER, None, "second-order rules stop when a step gains less than this share; else 1e-12"),
}
SCHEDULE = {
    "schedule": Flag(NAME, "constant", "plateau, cosine, linear, one_cycle, exponential, step, lenet or constant"),
    "warmup": Flag(NUMBER, "0", "epochs over which the rate first rises from zero"),
    "lr_decay": Flag(NUMBER, None, "for plateau (0.5), exponential (0.95) and step (0.1): the rate's factor"),
    "decay_epochs": Flag(WHOLE, None, "for plateau (5), exponential (1) and step (30): the epochs to each fall"),
}
DISTORTION = {
    "shift": Flag(NUMBER, None, "the most pixels that a training image is moved"),
    "zoom": Flag(NUMBER, None, "the most that it grows or shrinks, as a share"),
    "squeeze": Flag(NUMBER, None, "the most that one axis grows as the other shrinks, as a share"),
    "shear": Flag(NUMBER, None, "the most pixels across for each pixel down"),
    "rotate": Flag(NUMBER, None, "the most degrees"),
    "elastic": Flag(NUMBER, None, "the typical pixels of a smooth random displacement"),
    "elastic_sigma": Flag(NUMBER, None, "the pixels over which that is smooth; else 4"),
    "crop": Flag(WHOLE, None, "the most whole pixels of shift: a random crop"),
    "flip": Flag(NUMBER, None, "the probability of a mirror image, such as 0.5"),
}
TRAINING = {
    "batch_size": Flag(BATCH, "32", "examples in a step: 1 (perceptron, delta), or full (second-order rules)"),
    "order": Flag(NAME, "permuted", "of the examples: permuted, fixed or replacement"),
    "epochs": Flag(WHOLE, "200", "the most epochs (second-order rules: 1000)"),
    "patience": Flag(WHOLE, "20", "epochs without gain before a member stops; 0 for never (perceptron, bayes)"),
    "monitor": Flag(NAME, "loss", "what counts as gain on the validation data: loss or error"),
    "keep": Flag(NAME, "best", "the weights of the best epoch on validation data, or of the last (perceptron, bayes)"),
    "target_loss": Flag(NUMBER, "0", "a member has converged once its training loss is this low; 0 for never"),
    "vary": Flag(NAME, None, "what differs between seeds: init+order+dropout (the default), any of those, split, all"),
}
SEARCH = {
    "search": Flag(NAME, None, "grid (the default), or zip to go through all the lists side by side"),
    "trials": Flag(WHOLE, None, "train this many settings, drawn at random from the grid"),
    "search_seed": Flag(WHOLE, None, "picks those; else 0"),
}
RUN = {
    "seeds": Flag(WHOLE, "10", "how many seeds to train at each setting"),
    "first_seed": Flag(WHOLE, "0", "the number of the first seed"),
    "precision": Flag(NAME, "float32", "float32, bfloat16 (mixed) or float64 (second-order rules)"),
    "halving": Flag(WHOLE, None, "keep the best one in this many settings on validation data, again and again"),
    "metrics": Flag(TEXT, None, "more scores, with commas between: top5_error (any k), or module:function"),
    "out": Flag(TEXT, None, "the run directory; else a new one under runs/"),
    "resume": Flag(
        SWITCH, None, "go on with the run in --out, if there is one; more seeds, settings or epochs extend it"
    ),
    "checkpoint_seconds": Flag(
        NUMBER, None, "the most training between checkpoints; else 60, or more if they are slow"
    ),
    "memory": Flag(TEXT, None, "a budget for this process, such as 2GB; else the machine's or the container's"),
}
CLUSTER = {
    "coordinator": Flag(TEXT, None, "the host:port at which process 0 listens; found under Slurm and on TPU pods"),
    "processes": Flag(WHOLE, None, "how many train the run together; 1 keeps each task of a Slurm step to itself"),
    "process_id": Flag(WHOLE, None, "this one's number, from 0"),
}

SECTIONS = {
    "Data": _ANY_DATA,
    "Tables": TABLE,
    "Model": MODEL,
    "Loss": LOSS,
    "Optimizer": OPTIMIZER,
    "Learning-rate schedule": SCHEDULE,
    "Distortion": DISTORTION,
    "Training": TRAINING,
    "Search": SEARCH,
    "Run": RUN,
    "Cluster": CLUSTER,
}
FLAGS = {name: flag for section in SECTIONS.values() for name, flag in section.items()}
#: Stands in the `config.flags` of a run that flags cannot describe, so that it is never replayed wrongly.
UNREPLAYABLE = "unreplayable"


def parse(name: str, text: str) -> Any:
    """A flag's value, or a sweep if it is a comma list or a range such as log:0.001:0.1:5."""
    kind = FLAGS[name].kind
    items = [text] if kind is TEXT else [item.strip() for item in text.split(",")]
    if kind in (NUMBER, WHOLE, BATCH, WIDTHS, SIZES):
        items = [one for item in items for one in _spaced(name, item, whole=kind is not NUMBER)]
    if len(items) > 1 and name in DATA | SEARCH | RUN | CLUSTER:
        raise SetupError(f"--{name}={text} is a list, but this flag cannot be swept; give {kind.expected}")
    try:
        if not all(items):
            raise ValueError(text)
        values = tuple(kind.parse(item) for item in items)
    except ValueError:
        raise SetupError(f"--{name}={text} is not understood; give {kind.expected}") from None
    return values[0] if len(values) == 1 else Sweep(values)


def _spaced(name: str, item: str, *, whole: bool) -> list[str]:
    if ":" not in item:
        return [item]
    try:
        spacing, low, high, count = item.split(":")
        space, ends = {"log": log_spaced, "lin": evenly_spaced}[spacing.lower()], (float(low), float(high), int(count))
    except ValueError, KeyError:
        raise SetupError(f"--{name}={item} is no range; write log:LOW:HIGH:COUNT or lin:LOW:HIGH:COUNT") from None
    return list(map(str, space(*ends, whole=whole).values))


def plain(value: Any) -> int | float | str:
    """An option's value as tables and JSON hold it. Its text parses back to the same value."""
    if isinstance(value, tuple | list):
        return plain(value[0]) if len(value) == 1 else "x".join(map(str, value))
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return value if isinstance(value, int | float | str) else str(getattr(value, "__name__", value))
