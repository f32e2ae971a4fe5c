"""Losses of the output layer. Here, as inside the models, examples are columns."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int

from jaxnets.core import activations, checks
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Task
from jaxnets.core.parts import Part, static
from jaxnets.core.sweeps import Swept
from jaxnets.kernels import linalg

Columns = Float[Array, "outputs batch"]


class Loss(Part):
    """Scores the output layer's net inputs against targets, which are 0 or 1 for classes."""

    flag: ClassVar[str] = "loss"
    #: Whether `outputs` are the probabilities of classes.
    gives_probabilities: ClassVar[bool] = False

    reduction: str = static(default="mean", kw_only=True)
    #: The weight of the squared error in slopes; None where the data has none.
    mu: float | None = struct.field(default=None, kw_only=True)
    #: The share of each target that training spreads evenly over the classes. Scores use the true targets.
    label_smoothing: float | None = struct.field(default=None, kw_only=True)

    def options(self) -> dict[str, Any]:
        unused = [name for name in ("mu", "label_smoothing") if getattr(self, name) is None]
        return {name: value for name, value in super().options().items() if name not in unused}

    def resolve(self, task: Task, activation: str) -> Loss:
        """This loss with every choice made that depends on the task and the output activation."""
        return self

    def check(self, task: Task, activation: str) -> None:
        """Refuse a task or an output activation that makes no sense with this loss."""
        if activation in activations.THRESHOLDS and task.kind == "regression":
            raise SetupError(
                f"threshold units (output_activation={activation}) give classes, but the targets are real numbers; "
                "use a linear model, or task=classification"
            )
        if activation == "softmax" and task.kind != "multiclass":
            raise SetupError("output_activation=softmax needs three or more classes; use sigmoid or linear")

    def outputs(self, net: Columns, task: Task, activation: str) -> Columns:
        """The predictions. For classes they are on the scale of the targets: 0 for no, 1 for yes."""
        if activation in activations.THRESHOLDS and task.kind == "multiclass":
            # None of the units may fire, or several; the largest net input still names one class.
            return jax.nn.one_hot(first_largest(net), task.outputs, dtype=net.dtype, axis=0)
        outputs = activations.OUTPUT[activation](net)
        return (outputs + 1) / 2 if _is_bipolar(task, activation) else outputs

    def per_example(self, net: Columns, targets: Columns, task: Task, activation: str) -> Float[Array, " batch"]:
        raise NotImplementedError

    def derivatives(
        self, net: Columns, targets: Columns, task: Task, activation: str
    ) -> tuple[Float[Array, "batch outputs"], Float[Array, "batch outputs outputs"]]:
        """Each example's gradient and Hessian by its net inputs."""

        def one(column: Float[Array, " outputs"], target: Float[Array, " outputs"]) -> Float[Array, ""]:
            return self.per_example(column[:, None], target[:, None], task, activation)[0]

        return jax.vmap(jax.grad(one), 1)(net, targets), jax.vmap(jax.hessian(one), 1)(net, targets)

    def residuals(self, net: Columns, targets: Columns, task: Task, activation: str) -> Columns:
        """Residuals r whose Jacobian J, at this point, gives the gradient J'r and the Gauss-Newton matrix J'J.

        Here they come from each example's own Hessian, which any loss has.
        """
        gradients, hessians = self.derivatives(jax.lax.stop_gradient(net), targets, task, activation)
        curvatures, axes = jax.vmap(linalg.eigen)(hessians)
        roots = _root(jnp.abs(curvatures)).T
        along = jnp.einsum("bij,ib->jb", axes, net)
        return _with_derivative(jnp.einsum("bij,bi->jb", axes, gradients) / roots, roots * along)


class Squared(Loss):
    def per_example(self, net: Columns, targets: Columns, task: Task, activation: str) -> Float[Array, " batch"]:
        return optax.l2_loss(self.residuals(net, targets, task, activation)).sum(0)

    def residuals(self, net: Columns, targets: Columns, task: Task, activation: str) -> Columns:
        return activations.OUTPUT[activation](net) - coded(targets, task, activation)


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

    def residuals(self, net: Columns, targets: Columns, task: Task, activation: str) -> Columns:
        p = jax.lax.stop_gradient(self.outputs(net, task, activation))
        if _is_softmax(task, activation):
            # The Hessian diag(p) - pp' is L L', where L' v = sqrt(p) (v - p . v).
            root, net = _root(p), net - (p * net).sum(0, keepdims=True)
        else:
            root = _root(p * (1 - p))
        return _with_derivative((p - targets) / root, root * net)


def squared(*, reduction: Swept[str] = "mean", mu: Swept[float] | None = None) -> Loss:
    """Half the squared error, summed over the outputs; the default for regression.

    Classes are coded as 0 and 1, or as -1 and 1 under a tanh or sign output. A step follows the `mean` over
    the batch, or the textbook's `sum`. Where the data has slopes, `mu` (1) times half their squared
    error is added.
    """
    return Squared(**shared_options(reduction, mu))


def cross_entropy(
    *, label_smoothing: Swept[float] = 0.0, reduction: Swept[str] = "mean", mu: Swept[float] | None = None
) -> Loss:
    """Negative log-likelihood of the right class; the default for classification.

    Three or more classes share a softmax, unless the output activation is sigmoid. Yes-or-no outputs
    each have a sigmoid. While training, `label_smoothing` spreads that share of a target evenly over the classes.
    `reduction` and `mu` are as for `squared`.
    """
    return CrossEntropy(
        label_smoothing=checks.number_or_off("label_smoothing", label_smoothing, below=1),
        **shared_options(reduction, mu),
    )


def shared_options(reduction: Swept[str], mu: Swept[float] | None) -> dict[str, Any]:
    """The checked options of `Loss`."""
    return {
        "reduction": checks.choice("reduction", reduction, ("mean", "sum")),
        "mu": None if mu is None else checks.number("mu", mu),
    }


def coded(targets: Columns, task: Task, activation: str) -> Columns:
    """The targets in the range of the output activation."""
    return 2 * targets - 1 if _is_bipolar(task, activation) else targets


def first_largest(outputs: Columns) -> Int[Array, " batch"]:
    """`argmax` as two plain reductions, which vectorise where XLA's two-operand one does not."""
    classes = jax.lax.broadcasted_iota(jnp.int32, outputs.shape, 0)
    return jnp.where(outputs == outputs.max(0, keepdims=True), classes, len(outputs)).min(0)


def _root(curvature: Array) -> Array:
    """Kept from zero, so that an example with a slope but no curvature still counts in the gradient."""
    return jnp.sqrt(jnp.maximum(curvature, jnp.finfo(curvature.dtype).eps))


def _with_derivative(value: Array, varying: Array) -> Array:
    return value + (varying - jax.lax.stop_gradient(varying))


def _is_softmax(task: Task, activation: str) -> bool:
    return task.kind == "multiclass" and activation != "sigmoid"


def _is_bipolar(task: Task, activation: str) -> bool:
    return task.kind != "regression" and activation in ("tanh", "sign")
