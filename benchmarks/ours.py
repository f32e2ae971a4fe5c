"""jaxnets, through its public API. Each call is a whole run."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxnets as jn
from benchmarks.workloads import IMAGES, LR, MOMENTUM, Trainer, Workload


def runner(workload: Workload) -> Callable[..., jn.Run]:
    """`train`, with all but the epochs given."""
    (x, y), hidden = workload.data(), workload.sizes[1:-1]
    slopes = workload.slopes() if workload.kind == "slopes" else None
    # One-hot, so that there are as many outputs as asked for, however few the examples.
    y = np.eye(workload.sizes[-1], dtype=int)[y] if workload.kind == "alexnet" else y
    data = jn.data.from_arrays(x, y, dy_dx=slopes, validation=0, test=0, scale="none")
    model: Any = jn.models.mlp(hidden or 1, activation=workload.activation)
    if workload.kind == "rnn":
        model = jn.models.rnn(hidden, activation=workload.activation, readout="last")
    elif workload.kind in IMAGES:
        stacks = {"lenet": jn.models.lenet5(head="softmax"), "alexnet": jn.models.alexnet()}
        model = stacks.get(workload.kind) or jn.models.cnn(workload.sizes[:-1])
    rule: Any = jn.rules.adam(LR) if workload.optimizer == "adam" else jn.rules.sgd(LR, momentum=MOMENTUM)
    rule = jn.rules.lm() if workload.kind == "lm" else rule
    options: dict[str, Any] = {"seeds": workload.members, "batch_size": workload.batch, "patience": 0}
    return functools.partial(
        jn.train, model, data, rule, distortion=jn.distortion(**dict(workload.distortion)), **options
    )


def population(workload: Workload, plan: tuple[Any, ...] = (), precision: str | None = None) -> Trainer:
    run = functools.partial(runner(workload), plan=jn.Plan(*plan), precision=precision)

    def train(epochs: int) -> int:
        members = run(epochs=epochs).members
        # The epoch that ends a second-order member may not have been an accepted step.
        return int(members["epochs"].sum() - (members["status"] != "max_epochs").sum()) * workload.examples

    return train
