"""What every rule and every model must do, under every execution plan."""

import functools
import re

import jax
import numpy as np
import optax
import pytest
import specimens
from jax.flatten_util import ravel_pytree
from specimens import flat

import jaxnets as jn
from jaxnets import models, rules
from jaxnets.engine import member, workers
from jaxnets.engine.placement import PlacedData
from jaxnets.kernels import backend
from jaxnets.kernels.layouts import Layout
from jaxnets.objectives import Problem

NET = models.mlp(3, activation="tanh")
DECAY = jn.sweep(0.01, 0.1)
RULES = {
    **{name: rules.OPTIMIZERS[name](weight_decay=DECAY) for name in rules.OPTIMIZERS if name != "bayes"},
    "bayes": rules.bayes(damping=DECAY),
    "lm, in example space": rules.lm(weight_decay=DECAY),
    "lm, matrix-free": rules.lm(weight_decay=DECAY, solver="matrix_free", inner_steps=5),
    "newton, Hessian-free": rules.newton(weight_decay=DECAY, solver="matrix_free", inner_steps=5),
    "optax": rules.from_optax(optax.rmsprop, {"learning_rate": 0.01}, weight_decay=DECAY),
}
NETS = {"perceptron": models.perceptron(), "lm, in example space": models.mlp(20, activation="tanh")}

SCALE = {"init_scale": jn.sweep(0.5, 1.0)}
SMOOTH = {"activation": "tanh", **SCALE}
EDGES = "x0>a, x1>a, x2>b, x3>b, a>c, b>c, x0>c, a>y0, c>y0, c>y1, x3>y2, c>y2"
MODELS = {
    "perceptron": models.perceptron(association=9, **SCALE),
    "linear": models.linear(output_activation="sigmoid", **SCALE),
    "mlp": models.mlp([4, 3], pretrain_epochs=1, **SMOOTH),
    "rbf": models.rbf(5, **SCALE),
    "dag": models.dag(EDGES, **SCALE),
    "tdnn": models.tdnn([4, 3], taps=[2, 3], dropout=0.2, **SCALE),
    "rnn": models.rnn([4, 3], dropout=0.2, readout="last", **SCALE),
    "rnn, Jordan": models.rnn(4, feedback="jordan", output_activation="softmax", **SCALE),
    "tied": models.tied(models.mlp([4, 4], **SMOOTH), "layer1/weight=layer0/weight.T; layer2/weight[0]=layer1/bias"),
    "cnn": models.cnn([3, 2], stride=[1, 2], pool="average", pool_stride=1, dropout=0.2, **SMOOTH),
    "lenet5": models.lenet5(head="softmax", initialiser="glorot_uniform", **SCALE),
    "alexnet": models.alexnet(width=0.02, **SMOOTH),
    "functions": (specimens.init, specimens.apply),
    "linen": specimens.Linen,
    "nnx": specimens.NNX,
}


def test_the_suites_cover_everything():
    assert RULES.keys() >= rules.OPTIMIZERS.keys()
    assert MODELS.keys() >= models.MODELS.keys()


def assert_contract(monkeypatch, model, data, rule, **options):
    """Members stop after 2 or 4 epochs, side by side; each must equal itself trained alone to its own end."""
    traces, step = [], member.step
    monkeypatch.setattr(member, "step", lambda *args: traces.append(1) or step(*args))

    def train(plan, **seeds):
        shared = {"epochs": jn.sweep(2, 4), "keep": "last", "precision": "float64"} | options
        return jn.train(model, data, rule, plan=plan, **shared, **seeds)

    alone = train(jn.Plan("single"), seeds=1, first_seed=2)
    assert len(traces) == 1
    assert not alone.summary()["failed"].any()
    for plan in (jn.Plan("vmap", 8), jn.Plan("lanes", 8)):
        together = train(plan, seeds=3)
        assert together.members["epochs"].tolist() == together.members["max_epochs"].tolist()
        for one, many in zip(alone.ensembles(), together.ensembles(), strict=True):
            np.testing.assert_allclose(flat(one), flat(many.member(2)), rtol=0, atol=1e-6)
            np.testing.assert_allclose(one.members["test_loss"], many.member(2).members["test_loss"], atol=1e-6)
            assert np.abs(flat(many)[0] - flat(many)[2]).max() > 1e-3
    assert len(traces) == 1
    if ":" not in str(alone.record.settings[0]["model"]):
        rebuilt = jn.Run(alone.record).best()
        np.testing.assert_array_equal(*(one.outputs(data.split("test")[0]) for one in (rebuilt, alone.best())))
        assert ("unreplayable" in alone.record.flagfile) == (":" in alone.record.settings[0]["optimizer"])
    early, late, *_ = alone.ensembles()
    assert np.abs(flat(early) - flat(late)).max() > 1e-5


@pytest.mark.parametrize("name", RULES)
def test_every_rule_keeps_members_apart_and_frozen_and_traces_once(name, data, monkeypatch):
    assert_contract(monkeypatch, NETS.get(name, NET), data, RULES[name])


@pytest.fixture
def model_and_data(request, data):
    if side := {"cnn": 6, "lenet5": 28, "alexnet": 15}.get(request.param):
        return MODELS[request.param], jn.data.from_arrays(
            np.random.default_rng(0).normal(size=(7, side, side)), np.arange(7) % 3
        )
    is_sequential = request.param.startswith(("rnn", "tdnn"))
    return MODELS[request.param], jn.data.from_arrays(*specimens.utterances()) if is_sequential else data


@pytest.mark.parametrize(
    "model_and_data",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in ("lenet5", "alexnet"))) for name in MODELS],
    indirect=True,
)
def test_every_model_keeps_members_apart_and_frozen_and_traces_once(model_and_data, monkeypatch):
    assert_contract(monkeypatch, *model_and_data, None, batch_size=16)


@pytest.mark.parametrize("model_and_data", MODELS, indirect=True)
@pytest.mark.slow
def test_every_models_derivatives_agree_with_finite_differences(model_and_data):
    model, data = model_and_data
    if isinstance(model, models.Model):
        model = jn.core.sweeps.expand(model)[0]
    ensemble = jn.probes.untrained(model, data, seeds=3, precision="float64")
    model = (
        ensemble.model.replace(output_activation="sigmoid") if ensemble.model.name == "perceptron" else ensemble.model
    )
    points, step = flat(ensemble), 1e-5
    directions = np.random.default_rng(0).normal(size=points.shape)

    def derivatives(own, train):
        weights, direction, shift = own
        point, unflatten = ravel_pytree(weights.params)
        problem = Problem(model, ensemble.loss, train)

        def loss(at):
            return problem.objective(unflatten(at), weights.state, train.spaced(8), jax.random.key(0))[0]

        at = point + shift * direction
        (value, gradient), (forward, second) = jax.jvp(jax.value_and_grad(loss), (at,), (direction,))
        return (forward, gradient @ direction, second), (value, gradient)

    def under(layout, group, train):
        return layout.leave(layout.map(derivatives, layout.enter(group), train))

    with jax.enable_x64():
        train = PlacedData(data, "float64").splits(model.output_activation)["train"]
        for name, width in (("single", 1), ("vmap", 3), ("lanes", 3)):
            own = jax.tree.map(lambda leaf: leaf[:width], (ensemble.weights, directions))  # noqa: B023
            here, ahead, behind = ((*own, np.full(width, shift)) for shift in (0.0, step, -step))
            lowered = jax.jit(under, static_argnums=0).lower(Layout(name, "cpu"), here, train)
            program = lowered.compile(specimens.QUICKLY)
            found, _ = jax.device_get(program(here, train))
            differences = jax.tree.map(np.subtract, program(ahead, train)[1], program(behind, train)[1])
            assert np.abs(found[0]).min() > 1e-4
            for value, difference in zip(found, (differences[0], *differences), strict=True):
                np.testing.assert_allclose(value, difference / (2 * step), rtol=1e-5, atol=1e-6)


def assert_lowers_for_accelerators(monkeypatch, model, data, rule, **options):
    """The engine plans as for a GPU. Its programs are exported and never compiled, so training ends there."""
    modules = {}

    def export(program, blueprint, options, precision, structure, leaves):
        jitted = jax.jit(functools.partial(program, blueprint))
        exported = jax.export.export(jitted, platforms=("cuda", "tpu"))(*structure.unflatten(leaves))
        modules[program.__name__] = exported.mlir_module()
        return stop

    def stop(*_):
        raise InterruptedError

    monkeypatch.setattr(backend, "platform", lambda: "gpu")
    monkeypatch.setattr(workers, "_compile", export)
    with pytest.raises(InterruptedError):
        jn.train(model, data, rule, seeds=3, precision="float32", **options)
    assert modules.keys() == {"start", "advance", "score"}
    text = "\n".join(modules.values())
    products = [line for line in text.splitlines() if re.search(r"stablehlo\.(dot_general|convolution)", line)]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert "optimization_barrier" not in text
    return text


@pytest.mark.parametrize("name", RULES)
def test_every_rule_lowers_for_cuda_and_tpu_in_true_float32(name, data, monkeypatch):
    assert_lowers_for_accelerators(monkeypatch, NETS.get(name, NET), data, RULES[name])


@pytest.mark.parametrize("model_and_data", MODELS, indirect=True)
def test_every_model_lowers_for_cuda_and_tpu_in_true_float32(model_and_data, monkeypatch):
    is_images = getattr(model_and_data[0], "name", "") in ("cnn", "lenet5", "alexnet")
    distortion = jn.distortion(shift=1, elastic=1) if is_images else None
    text = assert_lowers_for_accelerators(monkeypatch, *model_and_data, None, distortion=distortion)
    assert ("stablehlo.convolution" in text) >= is_images


@pytest.mark.parametrize("layout", ["lanes", "single"])
def test_forced_layouts_lower_for_cuda_and_tpu(layout, data, monkeypatch):
    # Lanes multiply elementwise, but a member still starts under vmap, with products.
    assert_lowers_for_accelerators(monkeypatch, NET, data, "sgd", plan=jn.Plan(layout))


def test_the_forms_for_accelerators_give_the_results_of_those_for_cpus(monkeypatch):
    data = jn.data.from_arrays(np.random.default_rng(0).normal(size=(40, 6, 6)), np.arange(40) % 3)
    options = {"distortion": jn.distortion(shift=1), "seeds": 3, "epochs": 2, "batch_size": 8}
    expected = jn.train(models.cnn(3), data, "sgd", **options)
    monkeypatch.setattr(backend, "platform", lambda: "gpu")
    specimens.assert_same_runs(jn.train(models.cnn(3), data, "sgd", **options), expected)
