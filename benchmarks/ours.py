"""jaxnets, through its public API. Each call is a whole run."""

import jaxnets as jn
from benchmarks.workloads import LR, MOMENTUM, Trainer, Workload


def population(workload: Workload) -> Trainer:
    data = jn.data.from_arrays(*workload.data(), validation=0, test=0)
    model = jn.models.mlp(workload.sizes[1:-1], activation=workload.activation)
    rule = jn.rules.sgd(LR, momentum=MOMENTUM)

    def train(epochs: int) -> int:
        run = jn.train(model, data, rule, seeds=workload.members, batch_size=workload.batch, epochs=epochs, patience=0)
        return int(run.members["epochs"].sum()) * workload.examples

    return train
