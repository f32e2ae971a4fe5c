"""A model, a loss and the training data: all that a rule may look at."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Batch, Examples, Task
from jaxnets.core.model import Model, Weights
from jaxnets.objectives.losses import Columns, Loss


class Tally(NamedTuple):
    """Sums over examples. `error` sums mistakes, or squared errors in the largest of the targets' units."""

    loss: Float[Array, ""]
    error: Float[Array, ""]

    def means(self, examples: int, task: Task) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The mean loss, and the fraction misclassified or the root mean squared error."""
        error = self.error / examples
        return self.loss / examples, error**0.5 if task.kind == "regression" else error


class Problem(NamedTuple):
    model: Model
    loss: Loss
    train: Examples

    def objective(
        self, params: PyTree, state: PyTree, batch: Batch, key: PRNGKeyArray | None
    ) -> tuple[Float[Array, ""], tuple[PyTree, Float[Array, ""]]]:
        """What a step minimises; and beside it the model's next state and the batch's summed loss."""
        net, state = self._net(Weights(params, state), batch, key)
        total = self._summed_loss(net, batch)
        return (total / batch.weight.sum() if self.loss.reduction == "mean" else total), (state, total)

    def tally(self, weights: Weights, batch: Batch) -> Tally:
        """Score a batch, without dropout."""
        net, _ = self._net(weights, batch, None)
        return Tally(self._summed_loss(net, batch), (self._errors(net, batch) * batch.weight).sum())

    def _net(self, weights: Weights, batch: Batch, key: PRNGKeyArray | None) -> tuple[Columns, PyTree]:
        net, state = self.model.apply(weights, batch.x, key)
        expected = (len(batch.x), self.train.task.outputs)
        if net.shape != expected:
            # Left alone, [n] against [n, 1] would broadcast into a wrong loss.
            raise SetupError(f"the model returned shape {net.shape}; return (batch, outputs) = {expected}")
        return net.T, state

    def _targets(self, batch: Batch) -> Columns:
        task = self.train.task
        if task.kind == "multiclass":
            return jax.nn.one_hot(batch.y, task.outputs, dtype=self.train.dtype, axis=0)
        return batch.y.T

    def _summed_loss(self, net: Columns, batch: Batch) -> Float[Array, ""]:
        losses = self.loss.per_example(net, self._targets(batch), self.train.task, self.model.output_activation)
        return (losses * batch.weight).sum()

    def _errors(self, net: Columns, batch: Batch) -> Float[Array, " batch"]:
        task = self.train.task
        outputs = self.loss.outputs(net, task, self.model.output_activation)
        if task.kind == "multiclass":
            return (_first_largest(outputs) != batch.y).astype(net.dtype)
        if task.kind == "binary":
            return ((outputs > 0.5) != (batch.y.T > 0.5)).astype(net.dtype).mean(0)
        return jnp.square((outputs - batch.y.T) * self.train.target_unit[:, None]).mean(0)


def _first_largest(outputs: Columns) -> Array:
    """`argmax` as two plain reductions, which vectorise where XLA's two-operand one does not."""
    classes = jax.lax.broadcasted_iota(jnp.int32, outputs.shape, 0)
    return jnp.where(outputs == outputs.max(0, keepdims=True), classes, len(outputs)).min(0)
