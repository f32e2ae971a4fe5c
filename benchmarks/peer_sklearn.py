"""scikit-learn's `MLPClassifier`."""

import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.workloads import LR, MOMENTUM, Trainer, Workload


def loop(workload: Workload) -> Trainer:
    x, y = workload.data()
    warnings.simplefilter("ignore", ConvergenceWarning)

    def train(epochs: int) -> int:
        net = MLPClassifier(
            workload.sizes[1:-1],
            {"sigmoid": "logistic"}.get(workload.activation, workload.activation),
            solver=workload.optimizer,
            alpha=0,
            batch_size=workload.batch,
            learning_rate_init=LR,
            momentum=MOMENTUM,
            nesterovs_momentum=False,
            max_iter=epochs,
            n_iter_no_change=epochs,
        )
        return net.fit(x, y).n_iter_ * workload.examples

    return train
