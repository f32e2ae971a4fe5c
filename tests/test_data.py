import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler

import jaxnets as jn
from jaxnets.data.scaling import Scaler
from jaxnets.data.splits import hold_out

X, Y = np.arange(40.0).reshape(20, 2), np.arange(20) % 3


def with_value(array, index, value):
    array = array.astype(type(value))
    array[index] = value
    return array


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.floats(0, 0.5), st.integers(0, 1000))
def test_a_split_is_a_stratified_partition(sizes, share, seed):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    count = min(int(share * len(strata)), len(strata) - len(sizes))
    left, held = hold_out(np.arange(len(strata)), strata, count, np.random.RandomState(seed))
    assert sorted([*left, *held]) == list(range(len(strata)))
    assert len(held) == count
    assert set(strata[left]) == set(strata)
    assert np.abs(np.bincount(strata[held], minlength=len(sizes)) - np.multiply(sizes, count / len(strata))).max() < 3


def test_many_small_classes_get_their_share():
    data = jn.data.from_arrays(np.arange(1000), np.concatenate([np.zeros(500, int), 1 + np.arange(500) // 4]))
    for split in data.rows:
        assert np.mean(data.split(split)[1] == 0) == pytest.approx(0.5, abs=0.08)


def test_the_split_follows_its_seed_and_its_fractions():
    first, again, other = (jn.data.load("digits", split_seed=seed) for seed in (0, 0, 1))
    assert {name: len(rows) for name, rows in first.rows.items()} == {"train": 1258, "val": 180, "test": 359}
    assert len(np.unique(np.concatenate(list(first.rows.values())))) == 1797
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert list(jn.data.load("digits", validation=0, test=0).rows) == ["train"]


def test_digits_are_scikit_learns():
    x, y = jn.data.load("digits", validation=0, test=0).split("train")
    np.testing.assert_equal((x[..., 0], y), (load_digits().images, load_digits().target))


def test_given_splits_are_used_as_they_are(blobs):
    data = jn.data.from_arrays(**blobs)
    for split, suffix in (("train", ""), ("val", "_val"), ("test", "_test")):
        np.testing.assert_equal(data.split(split), (blobs[f"x{suffix}"], blobs[f"y{suffix}"]))
    assert list(jn.data.from_arrays(**blobs, validation=0).rows) == ["train", "test"]
    with pytest.warns(UserWarning, match="test=0.5 is unused"):
        assert jn.data.from_arrays(**blobs, test=0.5).fingerprint == data.fingerprint


@given(st.integers(2, 3000), st.integers(1, 300), st.sampled_from([0.0, 1e9]))
def test_scaling_equals_scikit_learns_on_the_training_rows(rows, columns, offset):
    x = np.random.default_rng(rows).normal(size=(rows + 5, columns)) + offset
    found = Scaler.fit(x, np.arange(rows)).apply(x, np.float64)
    np.testing.assert_allclose(
        found, StandardScaler().fit(x[:rows] - offset).transform(x - offset), rtol=1e-4, atol=1e-3
    )


def test_a_constant_column_is_switched_off_and_images_share_a_scale():
    x = np.column_stack([np.full(20, 0.1), X])
    assert Scaler.fit(x, np.arange(20)).apply(x + 5, np.float32)[:, 0].tolist() == [0] * 20
    images = np.random.default_rng(0).integers(0, 256, (9, 4, 4, 3), np.uint8)
    np.testing.assert_allclose(Scaler.fit(images, np.arange(9)).spread, images.std((0, 1, 2)))


def test_bytes_train_like_the_same_floats():
    images = np.random.default_rng(0).integers(0, 256, (20, 3, 3, 2), np.uint8)
    runs = [jn.train(jn.models.linear(), jn.data.from_arrays(x, Y), seeds=1, epochs=3) for x in (images, images / 1)]
    pd.testing.assert_frame_equal(runs[0].members, runs[1].members, atol=1e-5)


@pytest.mark.parametrize(
    ("y", "task", "kind", "outputs"),
    [
        (Y * 10 - 5, None, "multiclass", 3),
        (Y[:, None], None, "multiclass", 3),
        (np.array(["a", "b", "=1+1"])[Y], None, "multiclass", 3),
        (pd.Series(["no", "yes"] * 10), None, "binary", 1),
        (Y > 0, None, "binary", 1),
        (np.column_stack([Y > 0, Y > 1]).astype(int), None, "binary", 2),
        (Y / 2, None, "regression", 1),
        (X, None, "regression", 2),
        (Y, "regression", "regression", 1),
        (Y / 1, "classification", "multiclass", 3),
    ],
)
def test_targets_come_back_as_they_were_given(y, task, kind, outputs):
    data = jn.data.from_arrays(X, y, task=task, validation=0, test=0)
    assert (data.coding.targets.task.kind, data.coding.targets.task.outputs) == (kind, outputs)
    np.testing.assert_array_equal(data.split("train")[1], np.squeeze(np.asarray(y)))


@pytest.mark.parametrize("classes", [2, 3])
def test_one_hot_rows_are_classes(classes):
    labels = Y % classes
    assert (
        jn.data.from_arrays(X, np.eye(classes, dtype=int)[labels]).fingerprint
        == jn.data.from_arrays(X, labels).fingerprint
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": with_value(X, (3, 1), np.nan)}, r"x holds NaN at index \[3, 1\]"),
        ({"y": with_value(Y, 2, np.inf)}, "y holds infinity"),
        ({"y": pd.Series(["a", "b", None, "a"] * 5)}, "missing"),
        ({"y": [None] * 20}, "missing"),
        ({"x": np.ma.masked_less(X, 3)}, "masked"),
        ({"y": Y[:-1]}, "20 rows but y has 19"),
        ({"x": [[1, 2], [3]] * 10}, "unequal length"),
        ({"x": X.astype(str)}, "holds text"),
        ({"x": X[:0], "y": Y[:0]}, "no examples"),
        ({"x_test": X[:, :1], "y_test": Y}, r"x_test has shape \(20, 1\)"),
        (
            {"x": pd.DataFrame(X, columns=["a", "b"]), "x_test": pd.DataFrame(X, columns=["b", "a"]), "y_test": Y},
            "in that order",
        ),
        ({"x_test": X}, "y_test is missing"),
        ({"x_test": X, "y_test": Y + 1}, "label 3, which is out of range"),
        ({"x_val": X, "y_val": Y.astype(str)}, "label '0', which is out of range"),
        ({"y": Y * 0}, "only one class"),
        ({"y": X.astype(int)}, "not all 0 or 1"),
        ({"x": np.arange(99), "y": np.arange(99)}, "looks like a quantity"),
        ({"y": Y.astype(str), "task": "regression"}, "holds text"),
        ({"validation": 0.6, "test": 0.4}, "none to train on"),
        ({"test": 20}, "below 1"),
    ],
)
def test_bad_arrays_are_named(arrays, message):
    with pytest.raises(jn.SetupError, match=message):
        jn.data.from_arrays(**{"x": X, "y": Y} | arrays)


def test_values_beyond_float32_are_refused():
    with pytest.raises(jn.SetupError, match="too large for float32"):
        jn.train(jn.models.linear(), jn.data.from_arrays(X * 1e40, Y, scale="none"))


def test_npz_names_as_people_type_them(blobs, data, tmp_path):
    names = {
        "x": "X_train",
        "y": "Y_TRAIN",
        "x_val": "x_valid",
        "y_val": "val_y",
        "x_test": "test_X",
        "y_test": "ytest",
    }
    with (tmp_path / "Mine.NPZ").open("wb") as file:
        np.savez_compressed(file, feature_names=list("abcd"), **{names[key]: blobs[key] for key in names})
    assert jn.data.load(tmp_path / "Mine.NPZ").fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"inputs": X, "y": Y}, "needs x and y"),
        ({"x": X, "x_train": X, "y": Y}, "both 'x' and 'x_train'"),
        ({"x": X, "y": Y, "x_tset": X}, "'x_tset'"),
        ({"x": X, "y": Y, "test_images": X}, "'test_images'"),
        ({"x": X, "y": Y.astype(object)}, "unpickling"),
        ({"x": X, "y": Y, "dy_dx": X}, "dy_dx"),
    ],
)
def test_bad_npz_files_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(jn.SetupError, match=message):
        jn.data.load(tmp_path / "bad.npz")


@given(st.integers(0, 900), st.integers(1, 255), st.booleans())
def test_a_damaged_npz_is_refused_or_read_right(tmp_path_factory, place, flip, truncate):
    path = tmp_path_factory.mktemp("npz") / "data.npz"
    np.savez(path, x=X, y=Y)
    content = bytearray(path.read_bytes())
    content[place] ^= flip
    path.write_bytes(content[:place] if truncate else content)
    try:
        found = jn.data.load(path)
    except jn.SetupError:
        return
    assert found.fingerprint == jn.data.from_arrays(X, Y).fingerprint


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("and", "0001"),
        ("OR", "0111"),
        ("nand", "1110"),
        ("nor", "1000"),
        ("xor", "0110"),
        ("xnor", "1001"),
        ("parity3", "01101001"),
        ("majority3", "00010111"),
    ],
)
def test_truth_tables(name, table):
    x, y = jn.data.load(name).split("train")
    assert "".join(map(str, y)) == table
    assert (x @ 2 ** np.arange(x.shape[1])[::-1]).tolist() == list(range(len(table)))


def test_groups_in_an_archive_stay_in_one_split(tmp_path):
    groups = np.arange(60) // 3
    np.savez(tmp_path / "a.npz", x=groups[:, None] + 0.5, y=np.arange(60) % 2, Groups=groups)
    data = jn.data.load(tmp_path / "a.npz")
    assert sum(len(np.unique(data.split(name)[0])) for name in ("train", "val", "test")) == 20
