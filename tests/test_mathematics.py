"""Training against hand-derived gradients, closed forms and scikit-learn."""

import jax.numpy as jnp
import numpy as np
import optax
import oracle
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error

import jaxnets as jn
from jaxnets.models.feedforward import FeedForward

EXACT = {"seeds": 1, "precision": "float64", "order": "fixed", "patience": 0}
WHOLE = {"validation": 0, "test": 0, "scale": "none"}
NET = jn.models.mlp([5, 4], activation="sigmoid")


def start_of(model, data):
    return oracle.layers_of(jn.train(model, data, jn.rules.sgd(0.0), epochs=1, batch_size=16, **EXACT).best())


@pytest.fixture(scope="module")
def plain(blobs):
    return jn.data.from_arrays(blobs["x"], blobs["y"], **WHOLE)


@pytest.fixture(scope="module")
def start(plain):
    return start_of(NET, plain)


class WorkedExample(FeedForward):
    """The bias input is -1 in the textbook, so each bias is minus its weight w0."""

    def init(self, key, train):
        layers = {
            "layer0": {"weight": jnp.array([[-2.0, 0.6], [-0.3, 0.0]]), "bias": jnp.array([1.0, -0.2])},
            "layer1": {"weight": jnp.array([[0.75, -0.5]]), "bias": jnp.array([0.8])},
        }
        return jn.models.Weights(layers)


@pytest.mark.parametrize("layout", ["single", "vmap", "lanes"])
def test_baltes_worked_step_to_six_digits(layout):
    model = WorkedExample(**vars(jn.models.mlp(2, activation="sigmoid", output_activation="sigmoid")))
    data = jn.data.from_arrays([[1.0, 0.0]], [0.1], **WHOLE)
    run = jn.train(model, data, jn.rules.sgd(jn.sweep(0.0, 0.1)), epochs=1, plan=jn.Plan(layout), **EXACT)
    before, after = (oracle.layers_of(run.select(lr=lr)) for lr in (0.0, 0.1))
    deltas = [(new[1] - old[1]) / 0.1 for new, old in zip(after, before, strict=True)]
    found = [*run.select(lr=0.0).predict([[1.0, 0.0]]), *deltas[1], *deltas[0], -after[1][1][0], after[0][0][0, 0]]
    published = [0.692735, -0.126166, -0.018604, 0.014825, -0.787383, -2.001860]
    np.testing.assert_allclose(found, published, rtol=0, atol=5e-7)


@pytest.mark.parametrize("layout", ["single", "vmap", "lanes"])
@pytest.mark.parametrize(
    ("output", "loss", "batch", "reduction"),
    [("sigmoid", "squared", 1, "mean"), ("linear", "squared", "full", "sum"), ("softmax", "cross_entropy", 16, "mean")],
)
def test_steps_follow_the_delta_rule(blobs, plain, start, layout, output, loss, batch, reduction):
    model, objective = NET.replace(output_activation=output), jn.objectives.LOSSES[loss](reduction=reduction)
    run = jn.train(
        model, plain, jn.rules.sgd(0.02), loss=objective, epochs=2, batch_size=batch, plan=jn.Plan(layout), **EXACT
    )
    expected = oracle.descend(
        start,
        blobs["x"],
        np.eye(3)[blobs["y"]],
        update=lambda w, g, *_: -0.02 * g,
        epochs=2,
        batch=50 if batch == "full" else batch,
        output=output,
        loss=loss,
        mean=reduction == "mean",
    )
    np.testing.assert_allclose(oracle.flat(oracle.layers_of(run.best())), oracle.flat(expected), atol=1e-10)


def momentum(gain, decay=0.0, nesterov=False):
    change = 0

    def update(w, g, is_weight, step):
        nonlocal change
        push = -gain * (g + decay * w * is_weight)
        change = push + 0.9 * change
        return push + 0.9 * change if nesterov else change

    return update


def adam(lr, coupled=0.0, decoupled=0.0):
    m = v = 0

    def update(w, g, is_weight, step):
        nonlocal m, v
        g = g + coupled * w * is_weight
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        direction = m / (1 - 0.9 ** (step + 1)) / (np.sqrt(v / (1 - 0.999 ** (step + 1))) + 1e-8)
        return -lr * (direction + decoupled * w * is_weight)

    return update


def scheduled(factor):
    """Four steps make an epoch, and there are three epochs."""
    return lambda w, g, _, step: -0.3 * factor(step / 4) * g


def one_cycle(epoch):
    time = epoch / 3
    low, rise = (0.04, time / 0.3) if time < 0.3 else (0.04 / 1e4, (1 - time) / 0.7)
    return low + (1 - low) * (1 - np.cos(np.pi * rise)) / 2


schedules = jn.rules.schedules
RULES = {
    "baltes": (jn.rules.sgd(0.3, momentum=0.9), lambda: momentum(0.3)),
    "maji": (jn.rules.sgd(0.3, momentum=0.9, momentum_rule="maji"), lambda: momentum(0.03)),
    "nesterov": (jn.rules.sgd(0.3, momentum=0.9, momentum_rule="nesterov"), lambda: momentum(0.3, nesterov=True)),
    "decay": (jn.rules.sgd(0.3, momentum=0.9, weight_decay=0.1), lambda: momentum(0.3, 0.1)),
    "adam": (jn.rules.adam(0.01, weight_decay=0.1), lambda: adam(0.01, coupled=0.1)),
    "adamw": (jn.rules.adamw(0.01, weight_decay=0.1), lambda: adam(0.01, decoupled=0.1)),
    "optax": (optax.adam(0.01), lambda: adam(0.01)),
    "optax factory": (
        jn.rules.from_optax(optax.sgd, {"learning_rate": 0.3, "momentum": 0.9}, weight_decay=0.1),
        lambda: momentum(0.3, 0.1),
    ),
    **{
        schedule.name: (jn.rules.sgd(0.3, schedule=schedule), lambda factor=factor: scheduled(factor))
        for schedule, factor in [
            (schedules.constant(warmup=1.5), lambda epoch: min(1, epoch / 1.5)),
            (schedules.cosine(), lambda epoch: (1 + np.cos(np.pi * epoch / 3)) / 2),
            (schedules.linear(), lambda epoch: 1 - epoch / 3),
            (schedules.one_cycle(), one_cycle),
            (schedules.exponential(lr_decay=0.5, decay_epochs=2), lambda epoch: 0.5 ** (epoch / 2)),
            (schedules.step(lr_decay=0.5, decay_epochs=2), lambda epoch: 0.5 ** (epoch // 2)),
        ]
    },
}


@pytest.mark.parametrize("name", RULES)
def test_rules_follow_their_equations(blobs, plain, start, name):
    rule, make_update = RULES[name]
    run = jn.train(NET, plain, rule, epochs=3, batch_size=16, **EXACT)
    expected = oracle.descend(start, blobs["x"], np.eye(3)[blobs["y"]], update=make_update(), epochs=3, batch=16)
    np.testing.assert_allclose(oracle.flat(oracle.layers_of(run.best())), oracle.flat(expected), atol=1e-7)


@pytest.mark.parametrize("layout", ["single", "lanes"])
def test_linear_regression_is_least_squares_in_the_users_units(layout):
    random = np.random.default_rng(1)
    x = random.normal(size=(60, 3)) * [1, 100, 0.01] + [0, 1.7e9, 5]
    centred = np.column_stack([x - x.mean(0), np.ones(60)])
    y = centred @ random.normal(size=(4, 2)) * [1, 1000] + random.normal(size=(60, 2))
    data = jn.data.from_arrays(x, y, validation=0, test=0)
    run = jn.train(jn.models.linear(), data, optax.lbfgs(), seeds=1, batch_size="full", epochs=30, plan=jn.Plan(layout))
    fitted = centred @ np.linalg.lstsq(centred, y)[0]
    np.testing.assert_allclose(run.predict(x) / y.std(0), fitted / y.std(0), atol=1e-3)
    assert run.members["train_error"][0] == pytest.approx(
        root_mean_squared_error(y.ravel(), run.predict(x).ravel()), rel=0.01
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_linear_classifier_is_logistic_regression(blobs, classes):
    x, y = blobs["x"], blobs["y"] % classes
    rule = jn.rules.sgd(0.5, momentum=0.9, weight_decay=1 / len(x))
    run = jn.train(jn.models.linear(), jn.data.from_arrays(x, y, **WHOLE), rule, batch_size="full", epochs=500, **EXACT)
    expected = LogisticRegression(tol=1e-10).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(run.best().predict_proba(x), expected, atol=1e-5)


def test_reported_scores_equal_those_of_the_predictions():
    data = jn.data.load("digits")
    run = jn.train(jn.models.mlp(8, dropout=0.2), data, seeds=3, epochs=2)
    for row in run.members.to_dict("records"):
        member = run.best().member(row["seed"])
        for split in data.rows:
            x, y = data.split(split)
            assert row[f"{split}_error"] == pytest.approx(np.mean(member.predict(x) != y))
            probabilities = member.predict_proba(x).astype(np.float32)
            assert row[f"{split}_loss"] == pytest.approx(log_loss(y, probabilities), rel=1e-4)


def test_several_yes_or_no_outputs(blobs):
    x, y = blobs["x"], (blobs["x"][:, :3] > 0.5).astype(int)
    run = jn.train(jn.models.linear(), jn.data.from_arrays(x, y, **WHOLE), jn.rules.adam(0.1), epochs=5, **EXACT)
    assert run.members["train_error"][0] == pytest.approx(np.mean(run.predict(x) != y))
    assert 0 < run.members["train_error"][0] < 0.25


def test_a_tanh_output_aims_at_minus_and_plus_one():
    model, data = jn.models.linear(output_activation="tanh"), jn.data.load("and")
    run = jn.train(model, data, jn.rules.sgd(0.5), loss="squared", epochs=300, **EXACT)
    ((weight, bias),) = oracle.layers_of(run.best())
    outputs = np.tanh(data.x @ weight.T + bias)[:, 0]
    assert run.members["train_loss"][0] == pytest.approx(np.mean((outputs - [-1, -1, -1, 1]) ** 2) / 2)
    assert run.predict(data.x).tolist() == [0, 0, 0, 1]


def test_a_bounded_output_sees_unscaled_targets():
    x = np.linspace(-2, 2, 30)
    y = 1 / (1 + np.exp(-2 * x))
    model = jn.models.linear(output_activation=jn.sweep("linear", "sigmoid"))
    run = jn.train(model, jn.data.from_arrays(x, y, validation=0, test=0), jn.rules.adam(0.1), epochs=400, **EXACT)
    np.testing.assert_allclose(run.select(output_activation="sigmoid").predict(x), y, atol=1e-3)
    np.testing.assert_allclose(
        run.select(output_activation="linear").predict(x), np.polyval(np.polyfit(x, y, 1), x), atol=1e-3
    )


@pytest.mark.parametrize("unit", [1e-20, 1e19])
def test_errors_hold_in_any_units(blobs, unit):
    data = jn.data.from_arrays(blobs["x"][:, :3], blobs["x"][:, 2:] * [unit, 3 * unit])
    run = jn.train(jn.models.linear(), data, seeds=1, epochs=3, keep="last")
    x, y = data.split("val")
    expected = np.sqrt(np.mean(np.square((run.predict(x) - y) / unit)))
    assert run.members["val_error"][0] / unit == pytest.approx(expected, rel=1e-5)
    assert run.curves()["val_error"].iloc[-1] / unit == pytest.approx(expected, rel=1e-5)


def test_targets_that_the_output_cannot_reach_are_pointed_out(blobs):
    with pytest.warns(UserWarning, match="only reaches 0 to 1"):
        jn.train(
            jn.models.linear(output_activation="sigmoid"), jn.data.from_arrays(blobs["x"], blobs["y"] * 50.0), epochs=1
        )
