"""Members are independent, a seed means the same everywhere, and the test set chooses nothing."""

import jax
import numpy as np
import optax
import oracle
import pandas as pd
import pytest

import jaxnets as jn
from jaxnets.engine import cohort, pacing, plan
from jaxnets.kernels import backend
from jaxnets.models.feedforward import FeedForward

MODEL = jn.models.mlp([6, 5], activation="tanh", dropout=0.2, input_dropout=0.1)
OPTIONS = {"batch_size": 16, "epochs": 40, "patience": 4}
PLANS = {
    "automatic": jn.Plan(),
    "lanes": jn.Plan("lanes", 8),
    "vmap": jn.Plan("vmap", 3, workers=3),
    "one group": jn.Plan("vmap", workers=1),
    "single": jn.Plan("single"),
}


def rule(lr):
    return jn.rules.sgd(lr, momentum=0.9, weight_decay=1e-3, schedule=jn.rules.schedules.plateau(decay_epochs=2))


def weights(ensemble):
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(ensemble.params)])


def assert_same_members(one, other, tolerance):
    np.testing.assert_allclose(weights(one), weights(other), rtol=0, atol=tolerance)
    columns = one.members.columns.intersection(other.members.columns)
    tables = (ensemble.members[columns].reset_index(drop=True) for ensemble in (one, other))
    pd.testing.assert_frame_equal(*tables, rtol=0, atol=tolerance)


@pytest.fixture
def eager_repacking(monkeypatch):
    """Rounds of one epoch, turns of one step, and a new plan whenever it would be faster."""
    for name in ("_SHORTEST_CALL", "_SHORTEST_ROUND", "_LONGEST_CALL", "_HEAVY_CALL"):
        monkeypatch.setattr(pacing, name, 1e-12)
    monkeypatch.setattr(pacing, "_COMPILING", 0)
    monkeypatch.setattr(pacing, "_SETTLED", 0)
    monkeypatch.setattr(pacing, "_WORTH_REPLANNING", 1)
    monkeypatch.setattr(plan, "_STRETCH_EXAMPLES", 16)


@pytest.mark.parametrize("name", PLANS)
@pytest.mark.optimised
def test_a_member_alone_equals_itself_in_a_population(data, name):
    population = jn.train(MODEL, data, rule(jn.sweep(0.03, 0.1)), seeds=7, plan=PLANS[name], **OPTIONS)
    assert population.members["epochs"].nunique() > 3
    for seed, lr in ((0, 0.03), (3, 0.1), (6, 0.1)):
        alone = jn.train(MODEL, data, rule(lr), seeds=1, first_seed=seed, **OPTIONS)
        assert_same_members(alone.best(), population.select(lr=lr).member(seed), 1e-5)


@pytest.mark.parametrize("name", ["lanes", "vmap"])
@pytest.mark.parametrize(("order", "batch_size"), [("fixed", 16), ("replacement", 1), ("replacement", "full")])
def test_every_order_agrees_between_plans(data, name, order, batch_size):
    options = {"order": order, "batch_size": batch_size, "epochs": 3}
    together = jn.train(MODEL, data, rule(0.01), seeds=5, plan=PLANS[name], **options)
    alone = jn.train(MODEL, data, rule(0.01), seeds=1, first_seed=4, **options)
    assert_same_members(alone.best(), together.best().member(4), 1e-5)


@pytest.mark.parametrize("name", ["automatic", "vmap"])
@pytest.mark.slow
def test_repacking_and_partial_epochs_change_nothing(data, name, request, monkeypatch):
    def train():
        return jn.train(MODEL, data, rule(0.1), seeds=19, plan=PLANS[name], **OPTIONS)

    whole, widths, repack = train(), [], cohort.Cohort._repack
    request.getfixturevalue("eager_repacking")
    monkeypatch.setattr(cohort.Cohort, "_repack", lambda self: widths.append(self.pace.width) or repack(self))
    repacked = train()
    assert len(widths) > 2
    assert name == "vmap" or len(set(widths)) > 1
    assert_same_members(whole.best(), repacked.best(), 1e-5)
    pd.testing.assert_frame_equal(whole.curves(), repacked.curves(), atol=1e-5)


@pytest.mark.parametrize("name", ["lanes", "vmap", "single"])
def test_a_diverging_setting_leaves_its_neighbours_unchanged(data, name):
    def train(middle):
        return jn.train(MODEL, data, rule(jn.sweep(0.03, middle, 0.1)), seeds=5, plan=PLANS[name], **OPTIONS)

    calm, stormy = train(0.05), train(1e30)
    for lr in (0.03, 0.1):
        assert_same_members(calm.select(lr=lr), stormy.select(lr=lr), 0)
    assert stormy.summary()["failed"].tolist() == [0, 5, 0]
    assert stormy.select(lr=1e30).members["test_error"].isna().all()
    with pytest.raises(jn.SetupError, match="diverged"):
        stormy.select(lr=1e30).predict(data.x)


@pytest.mark.parametrize("name", ["lanes", "vmap"])
def test_an_optimizer_that_holds_a_random_key_can_be_repacked(data, name, eager_repacking):
    noisy = optax.noisy_sgd(0.3, key=0)
    together = jn.train(MODEL, data, noisy, seeds=12, plan=PLANS[name], **OPTIONS)
    last = int(together.members["epochs"].idxmax())
    alone = jn.train(MODEL, data, noisy, seeds=1, first_seed=last, **OPTIONS)
    assert_same_members(alone.best(), together.best().member(last), 1e-5)


def test_parts_with_the_same_fields_never_share_a_program():
    schedules = jn.rules.schedules
    for one, other in (
        (jn.rules.adam(weight_decay=0.1), jn.rules.adamw(weight_decay=0.1)),
        (jn.objectives.squared(), jn.objectives.cross_entropy()),
        (schedules.step(), schedules.exponential()),
    ):
        assert jax.tree.structure(one) != jax.tree.structure(other)


def test_a_sweep_of_numbers_traces_once(data):
    traces = []

    class Counted(FeedForward):
        def apply(self, weights, x, key=None):
            traces.append(key is not None)
            return super().apply(weights, x, key)

    def train(*scales):
        def swept(value):
            return jn.sweep(*(value * scale for scale in scales))

        model = Counted(**vars(jn.models.mlp(4, dropout=swept(0.1))))
        sgd = jn.rules.sgd(swept(0.01), momentum=swept(0.1), weight_decay=swept(0.01))
        return jn.train(model, data, sgd, seeds=2, epochs=swept(2), patience=swept(1))

    assert len(train(1, 2).summary()) == 64
    assert traces.count(True) == 1
    traces.clear()
    train(2, 1)
    assert traces == []


def test_test_data_changes_no_weight(blobs, data):
    changed = jn.data.from_arrays(**blobs | {"x_test": blobs["x_test"] * 9 + 5, "y_test": (blobs["y_test"] + 1) % 3})
    first, second = (jn.train(MODEL, one, rule(jn.sweep(0.03, 0.1)), seeds=7, **OPTIONS) for one in (data, changed))
    assert first.best().setting == second.best().setting
    for lr in (0.03, 0.1):
        np.testing.assert_array_equal(weights(first.select(lr=lr)), weights(second.select(lr=lr)))
    assert (first.members["test_error"] < second.members["test_error"]).all()


@pytest.mark.optimised
def test_the_same_call_gives_the_same_bits():
    data = jn.data.load("digits")
    for seeds in (1, 5):
        first, second = (jn.train(jn.models.mlp(600), data, seeds=seeds, epochs=2, batch_size=256) for _ in range(2))
        assert_same_members(first.best(), second.best(), 0)


def test_a_seed_starts_alike_at_every_setting_and_precision(data):
    def start(precision, **options):
        return weights(
            jn.train(MODEL, data, jn.rules.sgd(0.0), seeds=3, epochs=1, precision=precision, **options).best()
        )

    first = start("float32")
    np.testing.assert_allclose(first, start("float64", batch_size=5, loss="squared"), atol=1e-7)
    assert np.abs(first[0] - first[1]).max() > 0.1


def test_settings_of_several_shapes_keep_their_places(data):
    model = jn.models.mlp(jn.sweep([3], [4, 2]), init_scale=jn.sweep(0.5, 1.0))
    run = jn.train(model, data, seeds=2, epochs=3)
    assert [group["settings"] for group in run.info["plans"]] == [[0, 2], [1, 3]]
    alone = jn.train(jn.models.mlp([4, 2], init_scale=0.5), data, seeds=2, epochs=3)
    assert_same_members(alone.best(), run.select(hidden=[4, 2], init_scale=0.5), 1e-6)
    curve = run.curves().query("hidden == '4x2' and init_scale == 0.5")
    np.testing.assert_allclose(curve["val_loss"], alone.curves()["val_loss"], atol=1e-6)
    assert oracle.layers_of(run.select(hidden=3, init_scale=1))[0][0].shape == (3, 4)


def test_the_plan_for_accelerators_agrees_and_asks_for_true_float32(data, monkeypatch):
    precisions = set()

    class Watched(FeedForward):
        def apply(self, weights, x, key=None):
            precisions.add(jax.config.jax_default_matmul_precision)
            return super().apply(weights, x, key)

    expected = jn.train(MODEL, data, rule(0.1), seeds=7, **OPTIONS)
    monkeypatch.setattr(backend, "platform", lambda: "gpu")
    run = jn.train(Watched(**vars(MODEL)), data, rule(0.1), seeds=7, **OPTIONS)
    assert run.info["plans"] == [{"settings": [0], "layout": "vmap", "width": 7}]
    assert precisions == {"highest"}
    assert_same_members(run.best(), expected.best(), 1e-5)


def test_training_changes_no_jax_setting(data):
    before = dict(jax.config.values)
    jn.train(jn.models.linear(), data, seeds=1, epochs=1, precision="float64").predict(data.x)
    assert dict(jax.config.values) == before
    assert jax.numpy.zeros(1).dtype == np.float32
