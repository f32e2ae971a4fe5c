"""Losses of the output layer. Here, as inside the models, examples are columns."""

from typing import ClassVar

import optax
from jaxtyping import Array, Float

from jaxnets.core import activations, checks
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Task
from jaxnets.core.parts import Part, static
from jaxnets.core.sweeps import Swept

Columns = Float[Array, "outputs batch"]


class Loss(Part):
    """Scores the output layer's net inputs against targets, which are 0 or 1 for classes."""

    flag: ClassVar[str] = "loss"
    #: Whether `outputs` are the probabilities of classes.
    gives_probabilities: ClassVar[bool] = False

    reduction: str = static(default="mean", kw_only=True)

    def check(self, task: Task, activation: str) -> None:
        """Refuse a task or an output activation that makes no sense with this loss."""
        if activation == "softmax" and task.kind != "multiclass":
            raise SetupError("output_activation=softmax needs three or more classes; use sigmoid or linear")

    def outputs(self, net: Columns, task: Task, activation: str) -> Columns:
        """The predictions. For classes they are on the scale of the targets: 0 for no, 1 for yes."""
        outputs = activations.OUTPUT[activation](net)
        return (outputs + 1) / 2 if _is_bipolar(task, activation) else outputs

    def per_example(self, net: Columns, targets: Columns, task: Task, activation: str) -> Float[Array, " batch"]:
        raise NotImplementedError


class Squared(Loss):
    def per_example(self, net: Columns, targets: Columns, task: Task, activation: str) -> Float[Array, " batch"]:
        if _is_bipolar(task, activation):
            targets = 2 * targets - 1
        return optax.l2_loss(activations.OUTPUT[activation](net), targets).sum(0)


class CrossEntropy(Loss):
    gives_probabilities: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return "cross_entropy"

    def check(self, task: Task, activation: str) -> None:
        super().check(task, activation)
        if task.kind == "regression":
            raise SetupError(
                "loss=cross_entropy needs classes, but the targets are real numbers; "
                "use loss=squared, or task=classification"
            )
        if activation not in ("linear", "sigmoid", "softmax"):
            raise SetupError(
                f"output_activation={activation} gives no probabilities for loss=cross_entropy; "
                "use loss=squared, or a linear, sigmoid or softmax output"
            )

    def outputs(self, net: Columns, task: Task, activation: str) -> Columns:
        return activations.OUTPUT["softmax" if _is_softmax(task, activation) else "sigmoid"](net)

    def per_example(self, net: Columns, targets: Columns, task: Task, activation: str) -> Float[Array, " batch"]:
        if _is_softmax(task, activation):
            return optax.softmax_cross_entropy(net, targets, axis=0)
        return optax.sigmoid_binary_cross_entropy(net, targets).sum(0)


def squared(*, reduction: Swept[str] = "mean") -> Loss:
    """Half the squared error, summed over the outputs; the default for regression.

    Classes are coded as 0 and 1, or as -1 and 1 under a tanh output. A step follows the `mean` over
    the batch, or the textbook's `sum`.
    """
    return Squared(reduction=_reduction(reduction))


def cross_entropy(*, reduction: Swept[str] = "mean") -> Loss:
    """Negative log-likelihood of the right class; the default for classification.

    Three or more classes share a softmax, unless the output activation is sigmoid. Yes-or-no outputs
    each have a sigmoid.
    """
    return CrossEntropy(reduction=_reduction(reduction))


def _reduction(reduction: Swept[str]) -> str:
    return checks.choice("reduction", reduction, ("mean", "sum"))


def _is_softmax(task: Task, activation: str) -> bool:
    return task.kind == "multiclass" and activation != "sigmoid"


def _is_bipolar(task: Task, activation: str) -> bool:
    return task.kind != "regression" and activation == "tanh"
