"""Folds, groups, times and weights: each member must behave as if it had been trained alone on its own rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

import jaxnets as jn
from jaxnets.data.scaling import Scaler

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(62, 3)) * [1, 1e-3, 50] + [0, 1e4, 0]
Y = 5e5 + X @ [1, 2e3, 0.01] + RANDOM.normal(size=62)
CLASSES = np.digitize(Y, np.quantile(Y, [0.6, 0.85]))
NOTHING_HELD = {"validation": 0, "test": 0}


@given(
    st.integers(30, 90),
    st.integers(2, 5),
    st.sampled_from(["class", "group", "time"]),
    st.booleans(),
    st.integers(0, 9),
)
def test_folds_share_out_the_rows_and_keep_them_apart(rows, folds, by, has_test, seed):
    random = np.random.default_rng(seed)
    y, keys = random.integers(3, size=rows), random.permutation(rows) // 2
    options = {"class": {}, "group": {"groups": [f"g{key}" for key in keys]}, "time": {"times": keys}}[by]
    data = jn.data.from_arrays(random.normal(size=rows), y, folds=folds, test=0.2 if has_test else None, **options)
    views, folded = data.views(), "val" if has_test else "test"
    turns = np.concatenate([view.rows[folded] for view in views])
    assert len(views) == folds
    assert len(set(turns)) == len(turns)
    for view in views:
        train, val, test = (view.rows[name] for name in ("train", "val", "test"))
        assert view.coding.input_scaler.mean == pytest.approx(data.x[train].mean())
        if by == "time":
            assert keys[train].max() < keys[val].min() <= keys[val].max() < keys[test].min()
            continue
        assert sorted([*train, *val, *test]) == list(range(rows))
        assert len(turns) == rows - has_test * len(test)
        if by == "group":
            assert sum(len(set(keys[part])) for part in (train, val, test)) == len(set(keys))
        else:
            assert (
                np.abs(
                    np.bincount(y[view.rows[folded]], minlength=3) - np.bincount(y[turns], minlength=3) / folds
                ).max()
                < 1
            )


@given(st.integers(0, 99))
def test_a_scaler_passes_over_missing_values(seed):
    random = np.random.default_rng(seed)
    x = np.column_stack([random.normal(5, 2, (40, 2)), np.full(40, 0.1)])
    x[random.random(x.shape) < 0.3] = np.nan
    scaler = Scaler.fit(x, np.arange(30)).for_table(np.zeros(3, bool), standardises=True)
    expected = (x - np.nanmean(x[:30], 0))[:, :2] / np.nanstd(x[:30], 0)[:2]
    np.testing.assert_allclose(scaler.apply(x, float), np.pad(np.nan_to_num(expected), ((0, 0), (0, 1))), atol=1e-12)


@pytest.fixture(scope="module")
def folded():
    data = jn.data.from_arrays(X, Y, folds=3)
    options = {"model": jn.models.mlp(4), "seeds": 2, "epochs": 5, "batch_size": 8}
    return data, options, jn.train(data=data, rule=jn.rules.adam(jn.sweep(0.01, 0.03)), **options)


def test_a_fold_trains_as_it_would_alone_and_in_one_program(folded):
    data, options, run = folded
    assert len(run.info["plans"]) == 1
    assert len({len(view.rows["test"]) for view in data.views()}) == 2
    rows = data.fold(2).rows
    arrays = {
        f"{name}{end}": array[rows[split]]
        for name, array in (("x", X), ("y", Y))
        for split, end in (("train", ""), ("val", "_val"), ("test", "_test"))
    }
    alone = jn.train(data=jn.data.from_arrays(**arrays), rule=jn.rules.adam(0.03), **options)
    within = run.select(lr=0.03).fold(2)
    scores = [name for name in alone.members if name.endswith(("loss", "error"))]
    np.testing.assert_allclose(within.members[scores], alone.members[scores], rtol=1e-4)
    np.testing.assert_allclose(within.predict(X), alone.predict(X), atol=1e-3, rtol=0)


def test_the_ensemble_is_scored_out_of_fold_and_survives_storage(folded, tmp_path):
    data, _, run = folded
    run.save(tmp_path)
    stored, predictions, squares = jn.load(tmp_path), np.empty(len(X)), np.empty(len(X))
    for fold in range(3):
        rows, members = data.fold(fold).rows["test"], stored.best().fold(fold)
        predictions[rows], squares[rows] = (
            members.predict(X[rows]),
            np.square(members.outputs(X[rows])[..., 0] - Y[rows]).mean(0),
        )
    best = [0.01, 0.03].index(stored.best().setting["lr"])
    assert stored.assessment.ensemble_errors["test"][best] == pytest.approx(
        np.square(predictions - Y).mean() ** 0.5, 1e-5
    )
    np.testing.assert_allclose(stored.assessment.unit_errors[best], squares, rtol=1e-3, atol=1e-5)
    np.testing.assert_array_equal(stored.predict(X), run.predict(X))
    mean, spread = stored.best().moments(X)
    outputs = stored.best().outputs(X)
    np.testing.assert_allclose([mean, spread], [outputs.mean(0), outputs.std(0, ddof=1)], rtol=1e-7)
    with pytest.raises(jn.SetupError, match="each fold has its own"):
        data.split("test")


def test_a_folds_test_rows_change_nothing_that_it_learns(folded):
    data, options, run = folded
    rows, x = data.fold(1).rows["test"], X.copy()
    x[rows] += 1e3
    other = jn.train(data=jn.data.from_arrays(x, Y, folds=3), rule=jn.rules.adam(jn.sweep(0.01, 0.03)), **options)
    before, after = (one.members.query("fold == 1")[["train_loss", "val_loss"]] for one in (run, other))
    np.testing.assert_allclose(after, before, rtol=2e-2)


def test_weights_give_weighted_least_squares_and_weighted_errors():
    weights = np.random.default_rng(1).exponential(size=len(X)) ** 2
    data = jn.data.from_arrays(X, Y, weights=weights, validation=0)
    run = jn.train("linear", data, "lm", seeds=1)
    train, test = data.rows["train"], data.rows["test"]
    expected = LinearRegression(tol=1e-12).fit(X[train], Y[train], weights[train]).predict(X)
    np.testing.assert_allclose(run.predict(X), expected, atol=1e-5, rtol=0)
    error = np.average(np.square(expected - Y)[test], weights=weights[test]) ** 0.5
    assert [run.members["test_error"][0], run.assessment.ensemble_errors["test"][0]] == pytest.approx([error] * 2, 1e-4)


def test_balanced_classes_match_scikit_learn_and_leave_errors_plain():
    x, y = X[:, :1], CLASSES
    run = jn.train("linear", jn.data.from_arrays(x, y, class_weight="balanced", **NOTHING_HELD), "lm", seeds=1)
    expected = LogisticRegression(alpha=1e-12, class_weight="balanced", tol=1e-10).fit(x, y)
    np.testing.assert_allclose(run.best().predict_proba(x), expected.predict_proba(x), atol=1e-4)
    assert run.members["train_error"][0] == pytest.approx((expected.predict(x) != y).mean())


def test_a_weight_counts_in_a_batch_of_one():
    data = jn.data.from_arrays([0.0, 0.0], [0.0, 1.0], weights=[1, 3], scale="none", **NOTHING_HELD)
    run = jn.train("linear", data, jn.rules.sgd(0.01), batch_size=1, epochs=500, patience=0, seeds=1)
    assert run.predict([0.0])[0] == pytest.approx(0.75, abs=0.01)


def test_class_weights_come_back_from_their_flag():
    labels = np.array(["a, b", "c=1", "d"])[CLASSES]
    data = jn.data.from_arrays(X, labels, class_weight={"a, b": 2, "d": 0.5})
    again = jn.data.from_arrays(X, labels, class_weight=data.options["class_weight"])
    assert again.weighting.classes.tolist() == data.weighting.classes.tolist() == [2, 1, 0.5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": 1}, "folds=1"),
        ({"folds": 70}, "more than the 62 examples"),
        ({"folds": 3, "test": 0.1, "validation": 0.1}, "both are given"),
        ({"groups": np.arange(62) % 2}, "2 of 2 groups"),
        ({"groups": [None, *range(61)]}, "missing at index 0"),
        ({"times": np.zeros(62)}, "too few distinct times"),
        ({"times": ["May"] * 62}, "holds text"),
        ({"times": np.arange(62), "groups": np.arange(62)}, "not both"),
        ({"weights": -np.ones(62)}, "zero or more"),
        ({"weights": np.ones(3)}, "one for each of the 62"),
        ({"class_weight": {7: 1}}, "no class"),
        ({"class_weight": "even"}, "not understood"),
    ],
)
def test_a_split_or_weight_that_cannot_work_is_refused(options, cause):
    with pytest.raises(jn.SetupError, match=cause):
        jn.data.from_arrays(X, CLASSES, **options)


def test_sequences_of_unequal_length_keep_their_padding_blank_in_every_fold():
    random = np.random.default_rng(2)
    x = [random.normal(9, 1, (steps, 2)) for steps in random.integers(2, 6, 21)]
    data = jn.data.from_arrays(x, np.arange(21) % 2, folds=3)
    together, alone = (jn.train(jn.models.mlp(3), one, seeds=1, epochs=2) for one in (data, data.fold(1)))
    assert together.members["test_loss"][1] == pytest.approx(alone.members["test_loss"][0], 1e-4)
