"""First-order rules: the gradient of a batch, passed through an optax transformation."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core import checks, signatures
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Batch
from jaxnets.core.model import Weights
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept, each, expand
from jaxnets.objectives import Problem, chunks
from jaxnets.rules import schedules
from jaxnets.rules.base import Clock, Metrics, Rule, Verdict
from jaxnets.rules.schedules import Schedule


class _State(NamedTuple):
    optimizer: optax.OptState
    schedule: PyTree


class GradientRule(Rule):
    weight_decay: float | None
    clip: float | None
    schedule: Schedule

    def transformation(self, decays: PyTree) -> optax.GradientTransformation:
        """Built while tracing, from traced options. `decays` marks the parameters that decay."""
        raise NotImplementedError

    @property
    def needs_only_steps(self) -> bool:
        """Whether it works without `prepare` and `review`."""
        return type(self).prepare is Rule.prepare and not isinstance(self.schedule, schedules.Plateau)

    def penalty(self, params: PyTree, decays: PyTree) -> Float[Array, ""] | float:
        """The term whose gradient is `weight_decay * w`."""
        if self.weight_decay is None:
            return 0.0
        pairs = zip(jax.tree.leaves(params), jax.tree.leaves(decays), strict=True)
        return self.weight_decay / 2 * sum((leaf**2).sum() for leaf, decayed in pairs if decayed)

    def init(self, problem: Problem, weights: Weights) -> _State:
        transformation = self.transformation(problem.model.decays(weights.params))
        return _State(transformation.init(weights.params), self.schedule.init())

    def step(
        self, state: _State, problem: Problem, weights: Weights, batch: Batch, key: PRNGKeyArray, clock: Clock
    ) -> tuple[_State, Weights, Float[Array, ""]]:
        decays = problem.model.decays(weights.params)

        def penalised(params: PyTree) -> tuple[Array, Any]:
            value, beside = problem.objective(params, weights.state, batch, key)
            return value + self.penalty(params, decays), beside

        if (most := problem.model.examples_at_once) and most < len(batch.x):
            model_state, (value, loss, grad) = weights.state, self._in_chunks(problem, weights, batch, most)
        else:
            (value, (model_state, loss)), grad = jax.value_and_grad(penalised, has_aux=True)(weights.params)
        if self.clip is not None:
            # optax's clipping has no value for "off", which a sweep needs.
            norm = optax.tree.norm(grad)
            grad = optax.tree.scale(jnp.where((self.clip > 0) & (norm > self.clip), self.clip / norm, 1), grad)
        # Line searches and Polyak steps need the objective as well as its gradient.
        updates, optimizer = optax.with_extra_args_support(self.transformation(decays)).update(
            grad, state.optimizer, weights.params, value=value, grad=grad, value_fn=lambda p: penalised(p)[0]
        )
        updates = optax.tree.scale(self.schedule.factor(state.schedule, clock), updates)
        params = optax.apply_updates(weights.params, updates)
        return _State(optimizer, state.schedule), Weights(params, model_state), loss

    def _in_chunks(self, problem: Problem, weights: Weights, batch: Batch, most: int) -> tuple[Array, Array, PyTree]:
        """The same penalised objective, summed loss and gradient, a few examples at a time."""
        of_chunk = jax.value_and_grad(lambda params, chunk: problem.summed_loss(Weights(params, weights.state), chunk))
        loss, grad = chunks.summed(functools.partial(of_chunk, weights.params), batch, most)
        share = 1 / problem.answers(batch) if problem.loss.reduction == "mean" else 1
        decays = problem.model.decays(weights.params)
        penalty, pull = jax.value_and_grad(lambda params: jnp.asarray(self.penalty(params, decays), loss.dtype))(
            weights.params
        )
        return share * loss + penalty, loss, optax.tree.add_scale(pull, share, grad)

    def review(self, state: _State, metrics: Metrics) -> tuple[_State, Verdict]:
        return super().review(_State(state.optimizer, self.schedule.review(state.schedule, metrics)), metrics)


class SGD(GradientRule):
    lr: float
    momentum: float | None
    momentum_rule: str = static()

    def transformation(self, decays: PyTree) -> optax.GradientTransformation:
        if self.momentum_rule == "maji" and self.momentum is not None:
            return optax.chain(optax.ema(self.momentum, debias=False), optax.sgd(self.lr))
        return optax.sgd(self.lr, self.momentum, nesterov=self.momentum_rule == "nesterov")


class Adam(GradientRule):
    lr: float
    beta1: float
    beta2: float
    epsilon: float

    def transformation(self, decays: PyTree) -> optax.GradientTransformation:
        return optax.adam(self.lr, self.beta1, self.beta2, self.epsilon)


class AdamW(Adam):
    def transformation(self, decays: PyTree) -> optax.GradientTransformation:
        decay = 0.0 if self.weight_decay is None else self.weight_decay
        return optax.adamw(self.lr, self.beta1, self.beta2, self.epsilon, weight_decay=decay, mask=decays)

    def penalty(self, params: PyTree, decays: PyTree) -> float:
        return 0.0


class FromOptax(GradientRule):
    arguments: dict[str, Swept[float]]
    source: Any = static()
    label: str = static()

    @property
    def name(self) -> str:
        return f"optax:{self.label}"

    def options(self) -> dict[str, Any]:
        found = super().options()
        return {name: found[name] for name in found if name not in ("source", "label", "arguments")} | self.arguments

    def transformation(self, decays: PyTree) -> optax.GradientTransformation:
        return self.source(**self.arguments) if callable(self.source) else self.source


def sgd(
    lr: Swept[float] = 0.05,
    *,
    momentum: Swept[float] = 0.0,
    momentum_rule: Swept[str] = "baltes",
    weight_decay: Swept[float] = 0.0,
    clip: Swept[float] = 0.0,
    schedule: Swept[str | Schedule] = "constant",
) -> Rule:
    """Gradient descent, with momentum by Baltes's, Maji's or Nesterov's rule.

    baltes:   dw = -lr g + momentum dw
    maji:     dw = -(1 - momentum) lr g + momentum dw
    nesterov: as baltes, with the gradient taken a step ahead
    """
    rule = checks.choice("momentum_rule", momentum_rule, ("baltes", "maji", "nesterov"))
    momentum = checks.number_or_off("momentum", momentum, below=1)
    if momentum is None and rule != "baltes":
        raise SetupError("momentum_rule would be ignored, because momentum is 0; set momentum, such as 0.9")
    return SGD(*shared_options(weight_decay, clip, schedule), _lr(lr), momentum, rule)


def adam(
    lr: Swept[float] = 0.003,
    *,
    beta1: Swept[float] = 0.9,
    beta2: Swept[float] = 0.999,
    epsilon: Swept[float] = 1e-8,
    weight_decay: Swept[float] = 0.0,
    clip: Swept[float] = 0.0,
    schedule: Swept[str | Schedule] = "constant",
) -> Rule:
    """Adam: each parameter's step is scaled by running moments of its gradient.

    dw = -lr m / (sqrt(v) + epsilon), where m and v are debiased averages of g and g ** 2.
    """
    return Adam(*shared_options(weight_decay, clip, schedule), _lr(lr), *_moments(beta1, beta2, epsilon))


def adamw(
    lr: Swept[float] = 0.003,
    *,
    beta1: Swept[float] = 0.9,
    beta2: Swept[float] = 0.999,
    epsilon: Swept[float] = 1e-8,
    weight_decay: Swept[float] = 0.01,
    clip: Swept[float] = 0.0,
    schedule: Swept[str | Schedule] = "constant",
) -> Rule:
    """Adam with weight decay decoupled from the gradient.

    dw = -lr (m / (sqrt(v) + epsilon) + weight_decay w)
    """
    return AdamW(*shared_options(weight_decay, clip, schedule), _lr(lr), *_moments(beta1, beta2, epsilon))


def from_optax(
    source: optax.GradientTransformation | Callable[..., optax.GradientTransformation],
    arguments: dict[str, Swept[float]] | None = None,
    *,
    name: str | None = None,
    weight_decay: Swept[float] = 0.0,
    clip: Swept[float] = 0.0,
    schedule: Swept[str | Schedule] = "constant",
) -> Rule:
    """Any optax transformation; or a function that makes one, called with the numeric `arguments`.

    The arguments are traced, so they can be swept. Bind any that must stay plain Python values with
    `functools.partial`. `name` labels the rule in tables.
    """
    if not (callable(source) or (isinstance(source, optax.GradientTransformation) and not arguments)):
        raise SetupError(
            f"cannot make a rule of this {type(source).__name__}; give one from jaxnets.rules, "
            "an optax transformation alone, or an optax factory and its arguments"
        )
    for one in expand(dict(arguments or {})):
        for argument, value in one.items():
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                raise SetupError(f"{argument}={value!r} is not a number; bind it with functools.partial")
    if weight_decay and "weight_decay" in (arguments or {}):
        raise SetupError("weight_decay is given both to optax and to from_optax, so it would act twice; drop one")
    if callable(source):
        try:
            signatures.signature(source).bind(**(arguments or {}))
        except TypeError as error:
            raise SetupError(f"the optax factory does not fit its arguments ({error}); correct them") from None
    label = name or str(getattr(source, "__name__", "transformation"))
    return FromOptax(*shared_options(weight_decay, clip, schedule), dict(arguments or {}), source, label)


def shared_options(
    weight_decay: Swept[float], clip: Swept[float], schedule: Swept[str | Schedule]
) -> tuple[float | None, float | None, Schedule]:
    """The checked options of `GradientRule`. `clip` is the longest that the whole gradient may be; 0 for no limit."""
    return (
        checks.number_or_off("weight_decay", weight_decay),
        checks.number_or_off("clip", clip),
        each(schedules.resolve, schedule),
    )


def _lr(lr: Swept[float]) -> float:
    return checks.number("lr", lr)


def _moments(beta1: Swept[float], beta2: Swept[float], epsilon: Swept[float]) -> tuple[float, float, float]:
    return (
        checks.number("beta1", beta1, below=1),
        checks.number("beta2", beta2, below=1),
        checks.number("epsilon", epsilon, zero=False),
    )
