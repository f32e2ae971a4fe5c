"""Recurrent and time-delay networks, sequences of any length, and forecasting."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import specimens
from hypothesis import given
from hypothesis import strategies as st
from specimens import flat, utterances, whole

import jaxnets as jn
from jaxnets import models, probes, rules
from jaxnets.cli.main import main

X, Y = utterances(10)
STEP_LABELS = [(np.cumsum(one[:, 0]) > 0).astype(int) for one in X]


def one_step(model, data, rule=None):
    """The starting parameters, and the gradient that one step followed."""
    start = probes.untrained(model, data, seeds=1, precision="float64").params
    end = jn.train(model, data, rule or rules.sgd(1.0), seeds=1, epochs=1, precision="float64").best().params
    return jax.tree.map(lambda leaf: leaf[0], start), jax.tree.map(lambda old, new: (old - new)[0], start, end)


def unfolded_gradient(params, x, target, feedback, span):
    """Backpropagation by hand through a copy of the net for each step, summed over the copies."""
    (weight, recurrent, bias), (last, last_bias) = (
        [params[layer][name] for name in ("weight", "recurrent", "bias") if name in params[layer]] for layer in params
    )
    contexts, states = [np.zeros(recurrent.shape[1])], []
    for frame in x:
        states.append(np.tanh(weight @ frame + recurrent @ contexts[-1] + bias))
        contexts.append(states[-1] if feedback == "elman" else last @ states[-1] + last_bias)
    found = jax.tree.map(np.zeros_like, params)
    at_output, at_state = last @ states[-1] + last_bias - target, 0
    for step in reversed(range(max(0, len(x) - span), len(x))):
        delta = (last.T @ at_output + at_state) * (1 - states[step] ** 2)
        copy = {
            "layer0": {"weight": np.outer(delta, x[step]), "recurrent": np.outer(delta, contexts[step]), "bias": delta},
            "layer1": {"weight": np.outer(at_output, states[step]), "bias": at_output},
        }
        found = jax.tree.map(np.add, found, copy)
        at_output, at_state = (0 * target, recurrent.T @ delta) if feedback == "elman" else (recurrent.T @ delta, 0)
    return found


@pytest.mark.parametrize(("feedback", "truncate"), [("elman", 0), ("jordan", 0), ("elman", 3)])
def test_the_gradient_through_time_is_that_of_the_unfolded_net(feedback, truncate):
    targets = np.random.default_rng(0).normal(size=(len(X), 2))
    params, gradient = one_step(
        models.rnn(4, feedback=feedback, truncate=truncate, readout="last"), whole(X, targets, labels="sequence")
    )
    each = [unfolded_gradient(params, x, y, feedback, truncate or 99) for x, y in zip(X, targets, strict=True)]
    expected = jax.tree.map(lambda *parts: np.mean(parts, 0), *each)
    jax.tree.map(lambda one, two: np.testing.assert_allclose(one, two, atol=1e-12), gradient, expected)


def test_a_time_delay_layer_is_a_dense_one_with_tied_weights():
    x = np.random.default_rng(0).normal(size=(7, 4, 1))
    data = whole(x, np.random.default_rng(1).normal(size=7))
    ties = [f"layer0/weight[0,:2]=layer0/weight[{t},{t}:{t + 2}]; layer0/bias[0]=layer0/bias[{t}]" for t in (1, 2)]
    dense = probes.untrained(models.tied(models.mlp(3, activation="tanh"), ties), data, seeds=1)
    delay = probes.untrained(models.tdnn(1, taps=2), data, seeds=1)
    dense.params["layer0/weight"] = np.pad(delay.params["layer0"]["weight"][0], ((0, 0), (0, 6)))
    windows, steps = (probes.hidden_activations(net, x)["layer0"][0] for net in (dense, delay))
    np.testing.assert_allclose(windows, steps[:, 1:, 0], atol=1e-6)


def test_clipping_shortens_the_gradient_after_weight_decay_joins_it():
    model, data = models.rnn(4), whole(X, Y)
    params, plain = one_step(model, data, rules.sgd(1.0, weight_decay=0.0))
    _, clipped = one_step(model, data, rules.sgd(1.0, weight_decay=0.2, clip=0.01))
    total = np.hstack(
        [(g + 0.2 * w * (w.ndim > 1)).ravel() for g, w in zip(*map(jax.tree.leaves, (plain, params)), strict=True)]
    )
    np.testing.assert_allclose(
        np.hstack([g.ravel() for g in jax.tree.leaves(clipped)]), 0.01 * total / np.linalg.norm(total), atol=1e-12
    )


@pytest.mark.parametrize(
    ("model", "y", "rule"),
    [
        (models.rnn([4, 3], dropout=0.3, input_dropout=0.2, truncate=2), Y, "adam"),
        (models.rnn(3, readout="max"), Y, "lm"),
        (models.tdnn([4, 3], dropout=0.3), STEP_LABELS, "adam"),
    ],
    ids=["rnn", "rnn by lm", "tdnn, a label a step"],
)
def test_padding_changes_nothing(model, y, rule):
    """A far longer test sequence makes every training sequence carry more padding."""
    long_x, long_y = np.ones((1, 11, 3)), np.zeros((1, 11) if y is STEP_LABELS else 1, int)
    short, padded = (
        jn.train(model, data, rule, seeds=1, epochs=3, batch_size=4, precision="float64")
        for data in (whole(X, y, scale="all"), jn.data.from_arrays(X, y, x_test=long_x, y_test=long_y, validation=0))
    )
    np.testing.assert_allclose(flat(short.best()), flat(padded.best()), atol=1e-9)
    np.testing.assert_allclose(short.members["train_loss"], padded.members["train_loss"], atol=1e-9)
    np.testing.assert_allclose(short.best().predict_proba(X[:1])[0], padded.best().predict_proba([X[0], long_x[0]])[0])


def test_scores_and_predictions_for_each_step_count_real_steps_only(tmp_path):
    y = [100 + 5 * np.cumsum(one[:, :2], 0) for one in X]
    data = jn.data.from_arrays(X, y, validation=0.2, test=0.3)
    jn.train(models.rnn(3), data, seeds=1, epochs=2, out=tmp_path, metrics={"count": lambda y, _: len(y)})
    run = jn.load(tmp_path)
    for split in ("train", "val", "test"):
        x, truth = data.split(split)
        errors = np.concatenate(run.predict(x)) - np.concatenate(truth)
        assert run.members[f"{split}_error"][0] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
        assert run.members[f"{split}_count"][0] == len(errors)
    assert run.curves()["val_error"].min() == pytest.approx(run.members["val_error"][0], rel=1e-5)
    assert run.predict(np.zeros((2, 20, 3))).shape == (2, 20, 2)


def test_every_way_to_hold_sequences_gives_the_same_data(tmp_path):
    lengths = [len(one) for one in X]
    with_nan = np.array([np.pad(one, ((0, 8 - len(one)), (0, 0)), constant_values=np.nan) for one in X])
    labels = np.array([np.pad(one, (0, 8 - len(one)), constant_values=-1) for one in STEP_LABELS])
    np.savez(tmp_path / "a.npz", X=np.nan_to_num(with_nan, nan=999), Y=labels, Lengths=lengths)
    first = jn.data.from_arrays(X, STEP_LABELS)
    assert "2 to 6 steps of 3 inputs, 2 classes at each step" in repr(first)
    for other in (jn.data.from_arrays(with_nan, labels), jn.data.load(tmp_path / "a.npz")):
        assert other.fingerprint == first.fingerprint
    frames = np.concatenate(first.split("train")[0])
    np.testing.assert_allclose(first.coding.input_scaler[:2], [frames.mean(0), frames.std(0)])


def test_grey_images_with_as_many_outputs_as_rows_are_not_sequences():
    x, y = np.ones((6, 4, 4)), np.arange(24).reshape(6, 4)
    for data in (whole(x, y, task="regression"), whole(x, (y * 1.0).tolist())):
        assert (data.coding.sequences, data.coding.targets.task.outputs) == (None, 4)


def test_a_sequence_model_scales_each_feature_of_a_plain_array():
    x = np.random.default_rng(0).normal(size=(20, 5, 2)) * [1, 1000]
    net = probes.untrained(models.rnn(2), jn.data.from_arrays(x, np.arange(20) % 2, validation=0, test=0))
    np.testing.assert_allclose(net.coding.input_scaler.spread, x.std((0, 1)))


@pytest.mark.parametrize(
    ("model", "arrays", "message"),
    [
        (models.rnn(), {"x": X, "y": [one[1:] for one in STEP_LABELS], "labels": "step"}, "a target for each step"),
        (models.rnn(), {"x": np.ones((4, 3, 2)), "y": [0, 1, 0, 1], "lengths": [1, 2, 3, 4]}, "sequence 3 .* length 4"),
        (models.rnn(), {"x": np.ones((3, 3, 2)), "y": np.eye(3, dtype=int), "lengths": [1, 2, 3]}, "one-hot"),
        (models.rnn(), {"x": np.ones((4, 3, 2)), "y": np.ones((4, 3))}, "labels=step or labels=sequence"),
        (models.rnn(), {"x": [np.ones((2, 3)), np.ones((3, 2))], "y": [0, 1]}, "differ in their features"),
        (models.rnn(), {"x": [np.ones((2, 3)), np.ones((3, 3)) * np.nan], "y": [0, 1]}, "NaN"),
        (
            models.rnn(),
            {"x": np.ones((3, 3, 2)), "y": np.arange(9.0).reshape(3, 3), "lengths": [1, 2, 3]},
            "labels=step",
        ),
        (jn.sweep(models.rnn(), models.mlp()), {"x": np.ones((4, 3)), "y": [0, 1, 0, 1]}, "train them apart"),
        ((specimens.init, specimens.apply), {"x": X, "y": Y}, "read padding as data"),
        (models.mlp(), {"x": X, "y": STEP_LABELS}, "use rnn or tdnn"),
        (models.rnn(readout="last"), {"x": X, "y": STEP_LABELS}, "leave readout out"),
        (models.tdnn(4, taps=[2, 2]), {"x": X, "y": Y}, "one for each layer"),
    ],
)
def test_bad_sequences_are_named(model, arrays, message):
    with pytest.raises(jn.SetupError, match=message):
        jn.train(model, whole(**arrays))


@given(
    st.integers(1, 6), st.integers(1, 4), st.integers(1, 3), st.sampled_from([0, 0.1, 0.3]), st.sampled_from([0, 0.2])
)
def test_windows_forecast_what_follows_them_and_splits_share_no_target(window, horizon, columns, validation, test):
    series = np.arange(60.0)[:, None] + np.arange(columns) / 10
    data = jn.data.from_series(series, window=window, horizon=horizon, validation=validation, test=test)
    last = window - 1
    for split in data.rows:
        x, y = data.split(split)
        np.testing.assert_allclose(y.reshape(len(y), horizon, columns), x[:, -1:] + np.arange(1, horizon + 1)[:, None])
        np.testing.assert_allclose(np.diff(x, axis=1), 1)
        assert y.min() == last + 1
        last = int(y.max())
    assert (last, len(data.rows)) == (59, 1 + bool(validation) + bool(test))


def test_a_forecast_recovers_an_exact_recurrence_and_refuses_a_short_window():
    data = jn.data.from_series(50 + np.sin(np.arange(80) / 3), window=2)
    run = jn.train(models.linear(), data, "lm", seeds=1)
    assert run.members["test_error"][0] < 1e-8
    assert run.predict([[50 + np.sin(100), 50 + np.sin(100 + 1 / 3)]]) == pytest.approx(50 + np.sin(100 + 2 / 3))
    with pytest.raises(jn.SetupError, match="exactly 2"):
        run.predict([[50.0]])
    with pytest.raises(jn.SetupError, match="single sequence in a list"):
        probes.untrained(models.rnn(2), data).predict(data.x[0])
    assert "readout=last" in repr(jn.summary(models.tdnn(), data))


def test_a_users_function_is_given_the_lengths():
    def apply(params, x, lengths):
        return params["w"] * lengths.astype(x.dtype)[:, None] + 0 * x[:, 0, :1]

    run = jn.train((lambda key: {"w": jnp.ones((1, 1))}, apply), whole(X, [3.0 * len(one) for one in X]), "lm", seeds=1)
    assert run.predict([np.ones((9, 3)), np.ones((1, 3))]) == pytest.approx([27, 3])


@pytest.mark.parametrize("name", ["tdnn", "rnn"])
@pytest.mark.optimised
@pytest.mark.slow
def test_japanese_vowels_reach_95_percent(name, real_data, pytestconfig, tmp_path, monkeypatch):
    monkeypatch.setattr(jn, "enable_compilation_cache", lambda: None)
    config = pytestconfig.rootpath / "configs" / f"vowels_{name}.flags"
    assert main(["train", f"--flagfile={config}", f"--data_dir={real_data}", "--seeds=8", f"--out={tmp_path}"]) == 0
    run = jn.load(tmp_path)
    assert run.record.data["sizes"] == {"train": 270, "test": 370}
    assert run.summary()["test_error"][0] < 0.05


def test_the_named_series_load(real_data):
    sunspots, stocks = (jn.data.load(name, data_dir=real_data) for name in ("sunspots", "eu_stocks"))
    assert (sunspots.x.shape, stocks.x.shape) == ((289 - 12, 12, 1), (1860 - 20, 20, 4))
    assert (sunspots.x[0, :2, 0].tolist(), stocks.x[0, 0, 0]) == ([5, 11], 1628.75)
