"""What every rule provides."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxnets.core.examples import Batch
from jaxnets.core.model import Weights
from jaxnets.core.parts import Part
from jaxnets.core.status import Status
from jaxnets.objectives import Problem


class Clock(NamedTuple):
    """Where a step lies in a member's training."""

    #: Epochs completed, with the completed fraction of the present one.
    epoch: Float[Array, ""]
    #: The most epochs that the member will train for.
    epochs: Int[Array, ""]


class Metrics(NamedTuple):
    """An epoch's results. There is no test metric here, so no rule can choose by one."""

    #: The mean over the epoch's steps, each taken before its update.
    train_loss: Float[Array, ""]
    val_loss: Float[Array, ""] | None
    val_error: Float[Array, ""] | None
    #: Whether this is the member's best epoch so far. `Stopping` decides, for the rule that it wraps.
    improved: Bool[Array, ""] | None = None


class Verdict(NamedTuple):
    """Whether the member goes on, and whether its present weights replace the ones kept as its result."""

    status: Int[Array, ""]
    keep: Bool[Array, ""]


class Rule(Part):
    """Takes one member from batch to batch. The engine calls these four methods and nothing else."""

    flag: ClassVar[str] = "optimizer"

    def init(self, problem: Problem, weights: Weights) -> PyTree:
        """The rule's state before the first epoch."""
        return ()

    def prepare(self, state: PyTree, problem: Problem, weights: Weights, key: PRNGKeyArray) -> PyTree:
        """The state after a look at the training data, before each epoch."""
        return state

    def step(
        self, state: PyTree, problem: Problem, weights: Weights, batch: Batch, key: PRNGKeyArray, clock: Clock
    ) -> tuple[PyTree, Weights, Float[Array, ""]]:
        """The next state and weights, and the batch's summed loss before the change."""
        raise NotImplementedError

    def review(self, state: PyTree, metrics: Metrics) -> tuple[PyTree, Verdict]:
        """The state after an epoch, and what becomes of the member."""
        return state, Verdict(jnp.int32(Status.RUNNING), jnp.bool_(True))
