"""Users' own models, losses and metrics."""

import sys

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import specimens
from flax import linen, nnx
from sklearn.metrics import f1_score, roc_auc_score
from specimens import flat, whole

import jaxnets as jn
from jaxnets import models, probes, rules
from jaxnets.cli.main import main


def test_annotations_may_name_what_only_a_type_checker_imports(data):
    def misses(targets: Labels, predictions: Labels):
        return np.mean(targets != predictions)

    members = jn.train("linear", data, metrics=[misses], seeds=1, epochs=1).members
    assert members["test_misses"][0] == pytest.approx(members["test_error"][0])


@pytest.mark.parametrize(("factory", "first"), [(specimens.Linen, "Dense_0"), (specimens.NNX, "first")])
def test_flax_modules_keep_true_batch_statistics_and_drop_out_only_in_training(factory, first, blobs, tmp_path):
    """The last batch has one example, so statistics of its padding would show."""
    x, data = blobs["x"][:33], whole(blobs["x"][:33], blobs["y"][:33])
    run = jn.train(factory, data, rules.sgd(0.0), seeds=2, epochs=12, patience=0, order="fixed", out=tmp_path)
    net = jn.load(tmp_path, model=factory).best()
    weights, hidden = net.weights.named(), x @ net.params[first]["kernel"][1]
    (variance,) = (array[1] for name, array in weights.items() if name.endswith("var"))
    np.testing.assert_allclose(variance, (hidden[:32].var(0) + 2 * hidden[np.r_[32, :31]].var(0)) / 3, rtol=1e-4)
    assert np.abs(flat(net)[0] - flat(net)[1]).max() > 0.1
    assert run.curves().query("seed == 0")["train_loss"].nunique() == 12
    right = np.take_along_axis(net.outputs(x), blobs["y"][None, :33, None], 2)
    np.testing.assert_allclose(-np.log(right).mean((1, 2)), run.members["train_loss"], rtol=1e-5)


def test_a_factory_by_flag_takes_its_flags_and_is_imported_only_when_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(jn, "enable_compilation_cache", lambda: None)
    (tmp_path / "MyNets.py").write_text("from specimens import absolute, narrow as Small\n")
    flags = "--data=xor --model=MyNets:Small --dropout=0.1,0.2 --loss=MyNets:absolute"
    flags += " --metrics=sklearn.metrics:accuracy_score"
    assert main(["train", *flags.split(), "--seeds=2", "--epochs=2", "--out=a"]) == 0
    assert "train accuracy_score" in capsys.readouterr().out
    assert main(["train", "--flagfile=a/config.flags", "--out=b"]) == 2
    named_again = capsys.readouterr().err.rpartition(": ")[2].split()
    assert main(["train", "--flagfile=a/config.flags", "--out=b", *named_again]) == 0
    assert (tmp_path / "a/members.csv").read_text() == (tmp_path / "b/members.csv").read_text()
    del sys.modules["MyNets"]
    with pytest.raises(jn.SetupError, match=r"load\(directory, model='MyNets:Small'\)"):
        jn.load("a").best()
    assert "MyNets" not in sys.modules
    net = jn.load("a", model="MyNets:Small", loss="MyNets:absolute").select(dropout=0.2)
    assert (net.model.dropout, net.outputs(np.eye(2)).shape) == (0.2, (2, 2, 1))


def test_an_absolute_loss_finds_the_median():
    y = np.array([1.0, 2, 3, 4, 100])
    run = jn.train(
        models.linear(),
        whole(np.zeros(5), y),
        rules.adam(0.1, schedule="linear"),
        loss=specimens.absolute,
        seeds=1,
        patience=0,
    )
    assert run.predict([0.0]) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(
    ("own", "name"), [(optax.sigmoid_binary_cross_entropy, "cross_entropy"), (optax.l2_loss, "squared")]
)
def test_a_users_loss_decides_classes_where_its_built_in_twin_does(own, name, blobs):
    data = whole(blobs["x"], blobs["y"] == 0)
    run = jn.train(models.linear(), data, loss=jn.sweep(own, name), seeds=2, epochs=30)
    mine, theirs = run.ensembles()
    np.testing.assert_allclose(mine.outputs(data.x), theirs.outputs(data.x), atol=1e-5)
    np.testing.assert_array_equal(mine.members["train_error"], theirs.members["train_error"])


def test_metrics_see_each_members_predictions_in_the_users_labels(blobs, tmp_path):
    def f1(y_true, y_pred):
        return f1_score(y_true, y_pred, pos_label="yes")

    data = jn.data.from_arrays(blobs["x"], np.where(blobs["y"] == 0, "yes", "no"), validation=0)
    jn.train(
        models.linear(),
        data,
        rules.sgd(jn.sweep(0.1, 1e30)),
        metrics=[f1, roc_auc_score],
        seeds=3,
        epochs=2,
        out=tmp_path,
    )
    run, (x, y) = jn.load(tmp_path), data.split("test")
    members = [run.best().member(seed) for seed in range(3)]
    assert run.members["test_f1"][:3].tolist() == [f1(y, one.predict(x)) for one in members]
    areas = [roc_auc_score(y, one.predict_proba(x)[:, 1]) for one in members]
    assert run.summary()["test_roc_auc_score"][0] == pytest.approx(np.mean(areas))
    assert run.members["val_f1"].isna().all()
    assert run.members["test_f1"][3:].isna().all()


def test_a_sequential_module_drops_out_and_is_not_mistaken_for_another(data, tmp_path):
    def net(squash):
        return linen.Sequential([linen.Dense(5), squash, linen.Dropout(0.5), linen.Dense(3)])

    run = jn.train(net(jnp.tanh), data, rules.sgd(0.0), seeds=1, epochs=3, out=tmp_path)
    assert run.curves()[["train_loss", "val_loss"]].round(5).nunique().tolist() == [3, 1]
    np.testing.assert_array_equal(jn.load(tmp_path, model=net(jnp.tanh)).predict(data.x), run.predict(data.x))
    with pytest.raises(jn.SetupError, match="pass it from Python with the same options"):
        jn.load(tmp_path, model=net(jnp.sin)).best()


def test_a_linen_module_shows_its_layers(data):
    net = probes.untrained(specimens.Linen(3), data, seeds=2)
    found = probes.hidden_activations(net, data.x)
    assert found["Dense_0"].shape == (2, len(data.x), 5)
    assert net.setting["model"] == "python:Linen(outputs=3 hidden=[5])"
    assert jn.summary(specimens.Linen, data).parameters == 20 + 10 + 18


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": specimens.NNX(4, 3, nnx.Rngs(0))}, "every seed would start from the same weights"),
        ({"model": specimens.Linen(2)}, r"returned shape \(2, 2\)"),
        ({"model": (specimens.init, lambda params, x: params["b"])}, r"test_own_code.py:\d+ \(KeyError"),
        ({"model": "no_such_module:net"}, "ModuleNotFoundError"),
        ({"model": "python:Net"}, "give it as module:name"),
        ({"model": 3}, "cannot make a model"),
        ({"loss": lambda outputs, targets: jnp.mean(outputs - targets)}, "take no mean"),
        ({"loss": optax.softmax_cross_entropy, "data": jn.data.load("xor")}, "flat for the target 0"),
        ({"loss": optax.hinge_loss, "data": jn.data.load("xor")}, "give a hinge"),
        ({"metrics": [f1_score]}, "metric f1_score.*multiclass"),
        ({"metrics": [lambda y, p: 0]}, "its own word"),
        ({"metrics": {"each": np.equal}}, "not one number"),
    ],
)
def test_faults_in_users_code_are_named_before_training(options, message, data, monkeypatch):
    monkeypatch.delattr("jaxnets.api.training.Population")
    with pytest.raises(jn.SetupError, match=message):
        jn.train(**{"model": models.linear(), "data": data} | options)
