"""Models: pure `init` and `apply` over an explicit parameter pytree."""

from collections.abc import Callable

from jaxnets.core.model import Model, Weights
from jaxnets.models.feedforward import linear, mlp

#: What `--model` chooses from.
MODELS: dict[str, Callable[..., Model]] = {"linear": linear, "mlp": mlp}

__all__ = ["MODELS", "Model", "Weights", "linear", "mlp"]
