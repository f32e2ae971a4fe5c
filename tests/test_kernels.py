"""Layouts against `jax.vmap`, and cheap random draws against statistical tests."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxnets.core import activations, keys
from jaxnets.engine.member import draw_order
from jaxnets.kernels import cost, draws, linalg, rewrite
from jaxnets.kernels.layouts import Layout


def assert_like_vmap(function, name, group, shared):
    layout = Layout(name, "cpu")
    found = jax.jit(lambda group, shared: layout.leave(layout.map(function, layout.enter(group), shared)))(
        group, shared
    )
    expected = jax.jit(jax.vmap(function, (0, None)))(group, shared)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, strict=True), found, expected)


@pytest.mark.parametrize("name", ["lanes", "vmap"])
@settings(max_examples=20)
@given(
    st.sampled_from(
        ["ij,jk->ik", "ji,jk->ik", "ji,kj->ki", "j,j->", "i,k->ik", "bij,bjk->bik", "ijb,kjb->ik", "jbi,bj->ib"]
    ),
    st.lists(st.integers(1, 5), min_size=5, max_size=5),
    st.booleans(),
)
def test_products_and_their_gradients(name, formula, sizes, right_is_shared):
    size, random = dict(zip("ijkbm", sizes, strict=True)), np.random.default_rng(0)
    left, right = (
        random.normal(size=[size[axis] for axis in "m" + axes]).astype(np.float32)
        for axes in formula.split("->")[0].split(",")
    )

    def function(own, shared):
        operands = (own[0], shared if right_is_shared else own[1])
        return jax.value_and_grad(lambda pair: jnp.sin(jnp.einsum(formula, *pair)).sum())(operands)

    assert_like_vmap(function, name, (left, right), right[0])


@pytest.mark.parametrize("batch", [1, 2, 4, 7, 50])
def test_gradients_of_wide_layers(batch):
    def function(weight, x):
        return jax.value_and_grad(lambda weight, x: jnp.tanh(weight @ x).sum(), (0, 1))(weight, x)

    random = np.random.default_rng(0)
    weight, x = (random.normal(0, 0.1, shape).astype(np.float32) for shape in ((2, 3, 600), (600, batch)))
    assert_like_vmap(function, "vmap", weight, x)


@pytest.mark.parametrize("name", ["lanes", "vmap"])
@pytest.mark.parametrize(("inputs", "batch"), [(3, 45), (37, 6), (270, 17)])
def test_layers_of_gathered_rows_with_short_and_long_sums(name, inputs, batch):
    def function(own, x):
        def loss(first, bias, second):
            return jnp.sin(second @ jnp.tanh(first @ x[own[1]].T + bias[:, None])).sum()

        return jax.value_and_grad(loss, (0, 1, 2))(*own[0])

    random = np.random.default_rng(0)
    shapes = (3, 35, inputs), (3, 35), (3, 4, 35), (60, inputs)
    *params, x = (random.normal(0, 0.2, shape).astype(np.float32) for shape in shapes)
    assert_like_vmap(function, name, (params, random.integers(0, 60, (3, batch))), x)


def test_a_gradient_that_sums_over_many_columns():
    def function(weight, x):
        return jax.grad(lambda weight: jnp.tanh(weight @ x).mean())(weight)

    random = np.random.default_rng(0)
    weight, x = (random.normal(0.3, 0.3, shape).astype(np.float32) for shape in ((2, 3, 9), (9, 8200)))
    assert_like_vmap(function, "vmap", weight, x)


def test_lanes_run_every_activation_and_operations_without_a_rule():
    def function(x, shared):
        every = activations.HIDDEN | activations.OUTPUT
        slopes = {name: jax.grad(lambda x, f=f: jnp.square(f(x)).sum())(x) for name, f in every.items()}
        looped = jax.lax.scan(lambda total, row: (total * row + shared, total), x[0], x)
        chosen = jax.lax.cond(x[0, 0] > 0, jnp.sort, lambda x: x[::-1], x)
        return slopes, looped, chosen, x.argmax(1), x.reshape(-1)[2:], shared + 1, jnp.concatenate([x, x.T.T])

    x = np.random.default_rng(0).normal(size=(5, 3, 4)).astype(np.float32)
    assert_like_vmap(function, "lanes", x, x[0, 0])


def test_the_survey_counts_products_inside_loops():
    def function(a, b):
        return jax.lax.scan(lambda a, _: (a @ b, None), a, length=7)[0]

    found = cost.survey(rewrite.trace(function, np.ones((2, 3), np.float32), np.ones((3, 3), np.float32))[0])
    assert (found.products, found.largest_product) == (7 * 18, 18)


def orders(size, seeds, epochs, order="permuted"):
    def draw(seed, epoch):
        return draw_order(order, seed, epoch, jnp.arange(size), size)

    return np.asarray(jax.jit(jax.vmap(draw))(*np.broadcast_arrays(np.uint32(seeds), np.int32(epochs))))


@settings(max_examples=15)
@given(st.integers(1, 70_000), st.integers(0, 2**32 - 1), st.integers(0, 2**31 - 1))
def test_a_shuffle_is_a_permutation(size, seed, epoch):
    np.testing.assert_array_equal(np.sort(orders(size, [seed], epoch)[0]), np.arange(size))


@pytest.mark.parametrize("size", [2, 3, 4, 5, 6])
@pytest.mark.parametrize("varying", ["seeds", "epochs"])
def test_small_shuffles_give_every_permutation_equally(size, varying):
    drawn = orders(size, **{"seeds": 0, "epochs": 0, varying: np.arange(50_000)})
    _, counts = np.unique(drawn, axis=0, return_counts=True)
    assert len(counts) == len(list(itertools.permutations(range(size))))
    assert stats.chisquare(counts).pvalue > 1e-3


def test_large_shuffles_scatter_places_and_neighbours():
    size = 211
    drawn = orders(size, np.arange(5000), 0)
    places = np.bincount((drawn * size + np.arange(size)).ravel())
    gaps = np.bincount((np.diff(drawn) % size).ravel())[1:]
    assert stats.chisquare(places, ddof=2 * size - 2).pvalue > 1e-3
    assert stats.chisquare(gaps).pvalue > 1e-3


def test_draws_with_replacement_are_uniform_and_repeat():
    drawn = orders(100, np.arange(2000), 0, "replacement")
    assert stats.chisquare(np.bincount(drawn.ravel())).pvalue > 1e-3
    assert np.mean([len(set(row)) for row in drawn]) == pytest.approx(100 * (1 - 0.99**100), abs=0.3)


def test_masks_keep_the_right_share_independently():
    def mask(step):
        return draws.keep_mask(keys.stream(0, keys.Purpose.DROPOUT, 0, step), 0.3, (8, 8)).ravel()

    masks = np.asarray(jax.vmap(mask)(jnp.arange(20_000)))
    assert np.abs(masks.mean(0) - 0.7).max() < 0.015
    correlations = np.corrcoef(np.hstack([masks[1:], masks[:-1]]).T)
    assert np.abs(correlations - np.eye(128)).max() < 0.035


def test_no_two_moments_share_a_key():
    def words(seed, epoch, step):
        return jnp.stack([jax.random.key_data(keys.stream(seed, purpose, epoch, step)) for purpose in keys.Purpose])

    found = np.asarray(jax.vmap(words)(*np.indices((40, 40, 40), np.int32).reshape(3, -1))).reshape(-1, 2)
    assert len(np.unique(found, axis=0)) == len(found)


def test_the_backward_product_through_a_large_matrix_is_numpys():
    random = np.random.default_rng(0)
    deltas, weight = (random.normal(size=(1100, columns)).astype(np.float32) for columns in (5, 1000))

    def backward(own, _):
        return jax.lax.dot_general(*own, (((0,), (0,)), ((), ())), preferred_element_type=np.float32)

    found = Layout("single", "cpu").map(backward, (deltas, weight), ())
    np.testing.assert_allclose(found, deltas.T @ weight, atol=1e-3)


@pytest.mark.parametrize("layout", ["vmap", "lanes"])
def test_lapack_is_never_given_a_batch(layout):
    """Groups that ran batched factorisations side by side would wait for each other for ever."""

    def work(matrix, _):
        lower = linalg.factor(matrix, jnp.ones(5))
        return linalg.solve(lower, matrix[0]), linalg.inverse_trace(lower), jax.vmap(linalg.eigen)(matrix[None])[0]

    under = Layout(layout, "cpu")
    matrices = np.einsum("mik,mjk->mij", *[np.random.default_rng(0).normal(size=(3, 5, 9))] * 2).astype(np.float32)
    program = jax.jit(lambda group: under.leave(under.map(work, under.enter(group), None)))
    calls = [line for line in program.lower(matrices).as_text().splitlines() if "@lapack" in line]
    assert len(calls) >= 4
    assert not [line for line in calls if re.search(r"tensor<\d+x\d+x\d+x", line)]
    solved, trace, values = program(matrices)
    inverses = np.linalg.inv(matrices + np.eye(5))
    np.testing.assert_allclose(solved, np.einsum("mij,mj->mi", inverses, matrices[:, 0]), atol=1e-5)
    np.testing.assert_allclose(trace, np.trace(inverses, axis1=1, axis2=2), rtol=1e-5)
    np.testing.assert_allclose(values[:, 0], np.linalg.eigvalsh(matrices), rtol=1e-4)
