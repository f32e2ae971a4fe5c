import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import specimens
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from specimens import flat, whole

import jaxnets as jn
from jaxnets import models, probes


def shaken(model, data, seeds=3):
    """Untrained members with biases that are not zero."""
    net, random = probes.untrained(model, data, seeds=seeds, precision="float64"), np.random.default_rng(0)
    return dataclasses.replace(
        net, weights=jax.tree.map(lambda leaf: leaf + 0.3 * random.normal(size=leaf.shape), net.weights)
    )


def test_hidden_activations_and_gradient_norms_agree_with_backpropagation_by_hand(blobs):
    x, y = blobs["x"], blobs["x"][:, :2] ** 2
    net = shaken(models.mlp(3, activation="sigmoid"), whole(x, y))
    first, last = jax.tree.map(lambda leaf: leaf[1], list(net.params.values()))
    hidden = expit(x @ first["weight"].T + first["bias"])
    np.testing.assert_allclose(probes.hidden_activations(net, x)["layer0"][1], hidden)
    error = (hidden @ last["weight"].T + last["bias"] - y) / len(x)
    deltas = {"layer0": (error @ last["weight"] * hidden * (1 - hidden), x), "layer1": (error, hidden)}
    expected = {
        name: np.linalg.norm(delta.T @ np.c_[below, np.ones(len(x))]) for name, (delta, below) in deltas.items()
    }
    assert probes.gradient_norms(net, whole(x, y)).loc[1].to_dict() == pytest.approx(expected)
    with pytest.raises(jn.SetupError, match="not made for this data"):
        probes.gradient_norms(net, whole(x, y, scale="all"))


def test_gradients_vanish_towards_the_input_of_a_deep_sigmoid_net(data):
    norms = probes.gradient_norms(probes.untrained(models.mlp([8] * 11, activation="sigmoid"), data), data).mean()
    assert list(norms.index) == [f"layer{depth}" for depth in range(12)]
    assert norms["layer0"] < 1e-4 * norms["layer11"]


def test_the_gradient_check_passes_right_models_and_finds_the_wrong_array(data):
    @jax.custom_jvp
    def squash(net):
        return jnp.tanh(net)

    squash.defjvps(lambda tangent, output, net: tangent * (1 - 0.99 * output**2))
    wrong = probes.check_gradients((specimens.init, lambda params, x: squash(x @ params["a"]) @ params["c"]), data)
    assert wrong.groupby("parameter")["ok"].agg(set).to_dict() == {"a": {False}, "c": {True}}
    assert probes.check_gradients(models.mlp([4, 4]), jn.data.load("xor"), seeds=20)["ok"].all()


def test_a_linear_net_collapses_into_one_layer(data):
    net = shaken(models.mlp([6, 2, 5], activation="linear"), data)
    one = probes.collapse(net)
    assert flat(one).shape == (3, 15)
    np.testing.assert_allclose(one.outputs(data.x), net.outputs(data.x), atol=1e-12)
    with pytest.raises(jn.SetupError, match="activation=linear"):
        probes.collapse(probes.untrained(models.mlp(2), data))


@pytest.mark.parametrize("activation", ["step", "sigmoid"])
def test_every_function_of_three_bits_has_its_net(activation):
    tables, x = (np.array([[int(bit) for bit in f"{n:0{bits}b}"] for n in range(2**bits)]) for bits in (8, 3))
    np.testing.assert_allclose(
        probes.from_truth_table(*tables, activation=activation).outputs(x)[..., 0], tables, atol=1e-6
    )
    np.testing.assert_array_equal(probes.from_truth_table(tables[[7, 200]].T).predict(x), tables[[7, 200]].T)
    np.testing.assert_array_equal(probes.from_truth_table(whole(x[::-1], tables[23][::-1])).predict(x), tables[23])
    np.testing.assert_array_equal(probes.from_truth_table([0] * 8).predict(x), [0] * 8)
    with pytest.raises(jn.SetupError, match="2, 4, 8"):
        probes.from_truth_table([0, 1, 1])


@pytest.mark.parametrize(
    "model",
    [
        *(models.mlp([5, 4], activation=name) for name in ("tanh", "sigmoid", "relu")),
        models.rbf(5),
        models.tdnn([5, 4]),
        models.tdnn([5, 4], readout="max"),
        models.rnn([5, 4]),
        models.rnn(5, feedback="jordan", activation="sigmoid"),
    ],
    ids=lambda model: f"{model.name} {model.hidden_activation}",
)
def test_aligning_keeps_each_function_and_can_be_undone(model, data):
    data = whole(*specimens.utterances()) if model.reads_sequences else data
    net, (x, _) = shaken(model, data), data.split("train")
    moved = probes.align(net, to=net.member(0))
    np.testing.assert_allclose(moved.outputs(x), net.outputs(x), atol=1e-12)
    assert np.abs(flat(moved) - flat(net))[1:].max(1).min() > 0.1
    np.testing.assert_allclose(flat(probes.align(moved.member(2), to=net.member(2))), flat(net.member(2)), atol=1e-12)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=12))
def test_solutions_are_counted_up_to_order_and_sign(origins):
    net, random = shaken(models.mlp(4, activation="tanh"), jn.data.load("xor"), seeds=12), np.random.default_rng(0)
    copies = net.at(np.array(origins))
    first, last = copies.params.values()
    for at in range(len(origins)):
        order, signs = random.permutation(4), random.choice([-1, 1], 4)
        first["weight"][at], first["bias"][at] = (
            first["weight"][at][order] * signs[:, None],
            first["bias"][at][order] * signs,
        )
        last["weight"][at] = last["weight"][at][:, order] * signs + 1e-3 * random.normal(size=4)
    found = probes.distinct_solutions(copies)
    assert dict(zip(found["seed"], found["count"], strict=True)) == {one: origins.count(one) for one in origins}


def test_parameters_set_by_hand_give_the_outputs_worked_by_hand():
    xor, model = jn.data.load("xor"), models.linear()
    net = probes.from_params(model, xor, {"layer0": {"weight": [[2, -3]], "bias": [0.5]}})
    np.testing.assert_allclose(net.outputs(xor.x).ravel(), expit([0.5, -2.5, 2.5, -0.5]), rtol=1e-6)
    partly = probes.from_params(model, xor, {"layer0": {"bias": [0.5]}}).params["layer0"]
    np.testing.assert_array_equal(partly["weight"], probes.untrained(model, xor, seeds=1).params["layer0"]["weight"])
    with pytest.raises(jn.SetupError, match=r"shape \(2,\); give one of shape \(1, 2\)"):
        probes.from_params(model, xor, {"layer0": {"weight": [2, -3]}})
    with pytest.raises(jn.SetupError, match="did you mean layer0/weight"):
        probes.from_params(model, xor, {"layer0": {"weights": [[2, -3]]}})
