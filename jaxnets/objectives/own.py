"""The user's own loss."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnets.core import activations
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Task
from jaxnets.core.naming import blamed_on, label_of
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept
from jaxnets.objectives.losses import Columns, CrossEntropy, Loss, coded, shared_options

LossFunction = Callable[[Float[Array, "batch outputs"], Float[Array, "batch outputs"]], Float[Array, "batch ..."]]


class Custom(Loss):
    _function: LossFunction = static()
    _label: str = static()
    _reads_logits: bool = static(default=False)

    @property
    def name(self) -> str:
        return self._label

    def resolve(self, task: Task, activation: str) -> Custom:
        """A linear output for a class is a logit under some losses, and aims at 0 or 1 under others.

        The two put a decision in different places. A loss of logits shows itself by preferring, for "no",
        a negative output to zero.
        """
        if task.kind == "regression":
            return self
        for answer in (0, 1) if task.kind == "binary" else ():
            nets = jnp.tile(jnp.array([[-0.3, 0.1, 0.4]]), (task.outputs, 1))
            if jnp.ptp(self.per_example(nets, jnp.full_like(nets, answer), task, activation)) == 0:
                raise SetupError(
                    f"the loss {self._label} is flat for the target {answer}, so it could teach nothing; two classes "
                    "have one output and targets of 0 and 1, so use a binary loss, and give a hinge 2 * targets - 1"
                )
        if activation != "linear":
            return self
        targets = jnp.zeros((task.outputs, 2)).at[0].set(task.kind == "multiclass")
        at_zero, below = self.per_example(targets - (1 - targets) * jnp.array([[0.0, 1.0]]), targets, task, activation)
        return self.replace(_reads_logits=bool(below < at_zero))

    def outputs(self, net: Columns, task: Task, activation: str) -> Columns:
        return (
            CrossEntropy().outputs(net, task, activation)
            if self._reads_logits
            else super().outputs(net, task, activation)
        )

    def per_example(self, net: Columns, targets: Columns, task: Task, activation: str) -> Float[Array, " batch"]:
        outputs = activations.OUTPUT[activation](net).T
        with blamed_on(self._label):
            losses = jnp.asarray(self._function(outputs, coded(targets, task, activation).T), net.dtype)
        if losses.shape not in (outputs.shape, outputs.shape[:1], (len(outputs), 1)):
            raise SetupError(
                f"the loss {self._label} returned shape {losses.shape} for outputs of shape {outputs.shape}; "
                "return a loss for each example, or for each of its outputs, and take no mean over the batch"
            )
        return losses.reshape(len(outputs), -1).sum(1)


def custom(
    function: LossFunction, *, name: str | None = None, reduction: Swept[str] = "mean", mu: Swept[float] | None = None
) -> Loss:
    """Your own loss, `function(outputs, targets)`, in `jax.numpy`; most of `optax.losses` fit as they are.

    Both arguments are (batch, outputs). The outputs come after the output activation, so a linear one
    gives logits. Targets are standardised numbers, or 0 and 1 for classes (one-hot for three or more).
    Return a loss for each example, or for each output to be summed. `name` labels it in tables.
    """
    source: Any = function
    if not callable(source):
        raise SetupError(f"cannot make a loss of this {type(source).__name__}; give a name or a function")
    return Custom(_function=function, _label=name or label_of(function), **shared_options(reduction, mu))
