"""What every rule provides."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxnets.core.activations import THRESHOLDS
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Batch
from jaxnets.core.model import Model, Weights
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

    #: The mean of the losses that the epoch's steps returned.
    train_loss: Float[Array, ""]
    val_loss: Float[Array, ""] | None
    val_error: Float[Array, ""] | None
    #: Whether this is the member's best epoch so far. `Stopping` decides, for the rule that it wraps.
    improved: Bool[Array, ""] | None = None


class Verdict(NamedTuple):
    """Whether the member goes on, and whether its present weights replace the ones kept as its result."""

    status: Int[Array, ""]
    keep: Bool[Array, ""]


class Defaults(NamedTuple):
    """What a rule is trained with where the user does not say."""

    batch_size: int | str = 32
    epochs: int = 200
    patience: int = 20
    keep: str = "best"
    monitor: str = "loss"
    target_loss: float = 0.0
    order: str = "permuted"
    precision: str = "float32"
    #: None for the loss that suits the task.
    loss: str | None = None


class Rule(Part):
    """Takes one member from batch to batch. The engine calls `init`, `prepare`, `step` and `review` alone."""

    flag: ClassVar[str] = "optimizer"

    @property
    def unwrapped(self) -> Rule:
        """The rule that changes the weights, if this one only watches it."""
        return self

    def defaults(self, has_validation: bool) -> Defaults:
        return Defaults()

    def check(self, problem: Problem, weights: Weights, batch_size: int, order: str) -> None:
        """Refuse what cannot work, before compiling. The data and the weights are shapes alone."""
        model = problem.model
        refuse_hidden_thresholds(self, model)
        if model.output_activation in THRESHOLDS:
            raise SetupError(
                f"optimizer={self.name} needs gradients, and none pass through a threshold (output_activation="
                f"{model.output_activation}); use optimizer=perceptron or delta, or a sigmoid output"
            )

    def init(self, problem: Problem, weights: Weights) -> PyTree:
        """The rule's state before the first epoch."""
        return ()

    def prepare(self, state: PyTree, problem: Problem, weights: Weights, key: PRNGKeyArray) -> PyTree:
        """The state after a look at the training data, before each epoch."""
        return state

    def step(
        self, state: PyTree, problem: Problem, weights: Weights, batch: Batch, key: PRNGKeyArray, clock: Clock
    ) -> tuple[PyTree, Weights, Float[Array, ""]]:
        """The next state and weights, and the batch's summed loss when the rule last measured it."""
        raise NotImplementedError

    def review(self, state: PyTree, metrics: Metrics) -> tuple[PyTree, Verdict]:
        """The state after an epoch, and what becomes of the member."""
        return state, Verdict(jnp.int32(Status.RUNNING), jnp.bool_(True))


def refuse_hidden_thresholds(rule: Rule, model: Model) -> None:
    if model.hidden_activation in THRESHOLDS:
        raise SetupError(
            f"optimizer={rule.name} cannot train hidden threshold units (activation={model.hidden_activation}), as no "
            "gradient passes through them; use activation=sigmoid, or model=perceptron with association units"
        )
