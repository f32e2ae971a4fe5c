"""The run directory, and what a run tells its user."""

import json
import shutil

import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from specimens import FIXTURES

import jaxnets as jn
from jaxnets.analysis.summary import best_setting, mean_and_margin
from jaxnets.models.feedforward import FeedForward

FORMAT_1 = FIXTURES / "format1"


@pytest.fixture(scope="module")
def stored(blobs, tmp_path_factory):
    names = np.array(["é", "=1+1", "nan"])
    data = jn.data.from_arrays(**{key: names[array] if key[0] == "y" else array for key, array in blobs.items()})
    model = jn.sweep(jn.models.linear(), jn.models.mlp([5, 4], dropout=0.1))
    out = tmp_path_factory.mktemp("run")
    return jn.train(model, data, jn.rules.sgd(jn.sweep(0.3, 1e30)), seeds=3, first_seed=5, epochs=9, out=out), out


def test_a_loaded_run_equals_the_trained_one(stored, blobs):
    run, out = stored
    loaded = jn.load(out)
    for table in (lambda run: run.members, jn.Run.summary, jn.Run.curves):
        pd.testing.assert_frame_equal(table(loaded), table(run), check_exact=True)
    for model in ("linear", "mlp"):
        np.testing.assert_array_equal(*(one.select(model=model, lr=0.3).outputs(blobs["x"]) for one in (run, loaded)))
    assert set(loaded.predict(blobs["x"])) == {"é", "=1+1", "nan"}
    assert loaded.info == run.info


def test_the_files_are_plain_and_named_as_documented(stored):
    _, out = stored
    members, manifest = pd.read_csv(out / "members.csv"), json.loads((out / "run.json").read_text())
    scores = [f"{split}_{score}" for split in ("train", "val", "test") for score in ("loss", "error")]
    assert list(members) == ["seed", "model", "lr", "status", "epochs", "best_epoch", *scores]
    assert members["seed"].tolist() == [5, 6, 7] * 4
    assert {
        "format_version",
        "versions",
        "device_count",
        "precision",
        "compile_seconds",
        "resumed_steps",
    } <= manifest.keys()
    assert len(manifest["data"]["fingerprint"]) == 64
    for path in out.glob("*.npz"):
        with np.load(path, allow_pickle=False) as archive:
            assert all(array.dtype.kind in "fi" for array in archive.values())


def test_a_run_is_never_overwritten(stored, tmp_path):
    run, out = stored
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(jn.SetupError, match="already holds a run"):
        run.save(out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    jn.load(out).save(tmp_path / "copy")
    assert (tmp_path / "copy" / "members.csv").read_bytes() == before[out / "members.csv"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("run.json", lambda text: text.replace(b'"format_version": 4', b'"format_version": 9'), "newer run format 9"),
        ("run.json", lambda text: text[:50], "damaged"),
        ("weights.npz", lambda content: content[:-30], "damaged"),
        ("members.csv", lambda text: b"".join(text.splitlines(True)[:-1]), "lost rows"),
        (
            "members.csv",
            lambda text: b"".join(np.array(text.splitlines(True))[[0, 4, 2, 3, 1, *range(5, 13)]]),
            "sorted",
        ),
    ],
)
def test_a_damaged_directory_is_named(stored, tmp_path, file, change, message):
    copy = shutil.copytree(stored[1], tmp_path / "copy")
    (copy / file).write_bytes(change((copy / file).read_bytes()))
    with pytest.raises(jn.SetupError, match=message):
        jn.load(copy)


def test_a_directory_of_format_1_always_opens():
    run = jn.load(FORMAT_1)
    x, y = jn.data.load("parity3").split("train")
    assert run.summary()[["hidden", "members"]].to_numpy().tolist() == [["4", 2], ["3x2", 2]]
    assert len(run.curves()) == run.members["epochs"].sum()
    for member in run.members.itertuples():
        probabilities = run.select(hidden=member.hidden).member(member.seed).predict_proba(x)
        assert -np.log(probabilities[range(8), y]).mean() == pytest.approx(member.train_loss, rel=1e-4)


def test_format_2_opens_and_predicts_what_it_scored():
    """It holds an rnn that learnt the running parity of three bits, and a metric of its own."""
    run, x = jn.load(FORMAT_1.with_name("format2")), jn.data.load("parity3").x[..., None]
    y = np.cumsum(x[..., 0], 1) % 2
    assert (run.record.coding.sequences, run.summary()["train_accuracy_score"].notna().all()) == ("equal", True)
    for member in run.members.itertuples():
        yes = run.best().member(member.seed).predict_proba(x)[..., 1]
        assert -np.log(np.where(y, yes, 1 - yes)).mean() == pytest.approx(member.train_loss, rel=1e-4)


def test_format_3_opens_and_predicts_what_it_scored():
    """It holds two folds of a made-up table with gaps, dates and categories, and a setting that halving dropped."""
    run, table = jn.load(FORMAT_1.with_name("format3")), pd.read_csv(FORMAT_1.with_name("format3.csv"))
    data, errors = jn.data.from_table(table, "yield", folds=2), []
    assert run.summary()["dropped"].tolist() == [True, False]
    for fold in range(2):
        tested, members = table.iloc[data.fold(fold).rows["test"]], run.best().fold(fold)
        errors.append(members.outputs(tested)[..., 0] - tested["yield"].to_numpy())
        np.testing.assert_allclose(np.square(errors[-1]).mean(1) ** 0.5, members.members["test_error"], rtol=1e-4)
    assert run.statistics()["ensemble"][1] == pytest.approx(np.square(np.hstack(errors).mean(0)).mean() ** 0.5, 1e-4)


def test_a_users_own_model_must_be_passed_again(data, tmp_path):
    class Doubled(FeedForward):
        def apply(self, weights, x, key=None):
            return super().apply(weights, 2 * x, key)

    model = Doubled(**vars(jn.models.mlp(3)))
    run = jn.train(model, data, seeds=1, epochs=1, out=tmp_path)
    with pytest.raises(jn.SetupError, match="python:Doubled"):
        jn.load(tmp_path).best()
    np.testing.assert_array_equal(jn.load(tmp_path, model=model).best().outputs(data.x), run.best().outputs(data.x))


def test_a_stored_run_remembers_its_column_names(blobs, tmp_path):
    table = pd.DataFrame(blobs["x"], columns=list("abcd"))
    jn.train(jn.models.linear(), jn.data.from_arrays(table, blobs["y"]), seeds=1, epochs=1, out=tmp_path)
    run = jn.load(tmp_path)
    np.testing.assert_array_equal(run.predict(table), run.predict(blobs["x"]))
    with pytest.raises(jn.SetupError, match="in that order"):
        run.predict(table[list("dcba")])


def test_optax_arguments_are_checked():
    with pytest.raises(jn.SetupError, match="does not fit its arguments"):
        jn.rules.from_optax(optax.adam, {"lr": 0.1})
    with pytest.raises(jn.SetupError, match="act twice"):
        jn.rules.from_optax(optax.lion, {"learning_rate": 0.1, "weight_decay": 0.1}, weight_decay=0.1)


def test_an_ensemble_averages_its_members_and_says_who_is_missing(stored, blobs):
    ensemble, x = stored[0].select(model="mlp", lr=0.3), np.tile(blobs["x"], (30, 1))
    outputs = ensemble.outputs(x)
    np.testing.assert_allclose(ensemble.predict_proba(x), outputs.mean(0))
    np.testing.assert_allclose(outputs[:, -50:], ensemble.outputs(blobs["x"]), atol=1e-6)
    ensemble = stored[0].select(model="mlp", lr=0.3)
    ensemble.members.loc[ensemble.members["seed"] == 6, "status"] = "diverged"
    with pytest.warns(UserWarning, match="1 of 3 members diverged"):
        np.testing.assert_allclose(ensemble.predict_proba(x), outputs[[0, 2]].mean(0), atol=1e-6)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda run: run.predict(np.ones((2, 5))), r"shape \(2, 5\)"),
        (lambda run: run.predict([[1, 2, 3, np.nan]]), "NaN"),
        (lambda run: run.select(lr=0.3), "2 settings match"),
        (lambda run: run.select(lr=7), "choose from 0.3"),
        (lambda run: run.select(modle="mlp"), "did you mean model"),
        (lambda run: run.best().member(0), "from 5 to 7"),
    ],
)
def test_bad_requests_are_named(stored, use, message):
    with pytest.raises(jn.SetupError, match=message):
        use(stored[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": []}, "give a Model"),
        ({"rule": optax.adam}, "call it"),
        ({"rule": 0.1}, "cannot make a rule"),
        ({"data": "digits"}, "jaxnets.data.load"),
        ({"seeds": jn.sweep(1, 2)}, "cannot be swept"),
        ({"seeds": 10**9}, "over the limit"),
        ({"epochs": 2.5}, "whole number"),
        ({"epochs": jn.sweep(2, 2)}, "same setting twice"),
        ({"model": jn.models.linear(output_activation="relu")}, "no probabilities"),
    ],
)
def test_bad_arguments_are_named(data, arguments, message):
    with pytest.raises(jn.SetupError, match=message):
        jn.train(**{"model": jn.models.linear(), "data": data} | arguments)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=2, max_size=30))
def test_the_interval_is_students_over_the_counted_members(members):
    values, counted = (np.array(column) for column in zip((0.2, True), (0.7, True), *members, strict=True))
    mean, margin = mean_and_margin(np.where(counted, values, np.nan)[None], counted[None])
    expected = stats.ttest_1samp(values[counted], 0).confidence_interval(0.95)
    np.testing.assert_allclose([*(mean - margin), *(mean + margin)], expected, atol=1e-9)


def test_the_best_setting_ignores_test_scores_and_lucky_survivors():
    summary = pd.DataFrame(
        {
            "dropped": False,
            "failed": [9, 0, 0, 0],
            "val_error": [0.1, 0.3, 0.2, 0.2],
            "val_loss": [1, 1, 3, 2],
            "test_error": [0, 0, 0, 1],
        }
    )
    assert best_setting(summary) == 3
