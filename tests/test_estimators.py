"""The scikit-learn estimators. `JAXNETS_FULL_CHECKS=1` runs scikit-learn's checks on the default ones."""

import os
import pickle

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import jaxnets as jn
from jaxnets.engine import pacing
from jaxnets.estimators import NetClassifier, NetRegressor

RANDOM = np.random.default_rng(0)
Y = np.array(["ash", "elm", "oak"])[np.arange(120) % 3]
X = RANDOM.normal(size=(120, 3)) + 3 * np.eye(3)[np.arange(120) % 3]
SMALL = {"hidden": 6, "lr": 0.03, "epochs": 30, "seeds": 4, "random_state": 0}
# The checks fit some thirty shapes of data. These settings compile fastest.
CHEAP = {"model": "linear", "optimizer": "sgd", "lr": 0.2, "batch_size": "full", "validation": 0, "seeds": 1}
# One needs SCIPY_ARRAY_API set before SciPy loads, and the other a method that these settings do not offer.
SKIPPED = {"check_array_api_input", "check_classifiers_multilabel_output_format_decision_function"}


@pytest.fixture
def compilations():
    events = []

    def note(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield events
    jax.monitoring.unregister_event_duration_listener(note)


@pytest.mark.parametrize("kind", [NetClassifier, NetRegressor])
@pytest.mark.slow
def test_scikit_learns_checks_pass(kind):
    estimator = kind() if os.environ.get("JAXNETS_FULL_CHECKS") else kind(**CHEAP)
    results = check_estimator(estimator, on_skip=None)
    assert {one["check_name"] for one in results if one["status"] != "passed"} <= SKIPPED
    assert len(results) > 40


def test_feature_names_are_checked():
    check_dataframe_column_names_consistency("NetRegressor", NetRegressor(**CHEAP))


def test_probabilities_and_spread_are_those_of_the_members_by_hand():
    net = NetClassifier(**SMALL, activation="relu").fit(X, Y)
    params, scaler = net.ensemble_.params, net.ensemble_.coding.input_scaler
    first, last = params["layer0"], params["layer1"]
    hidden = np.einsum("ri,mui->mru", (X - scaler.mean) / scaler.spread, first["weight"]) + first["bias"][:, None]
    odds = np.exp(np.einsum("mru,mou->mro", np.maximum(hidden, 0), last["weight"]) + last["bias"][:, None])
    members = odds / odds.sum(-1, keepdims=True)
    mean, spread = net.predict_proba(X, return_std=True)
    np.testing.assert_allclose(mean, members.mean(0), atol=1e-12)
    np.testing.assert_allclose(spread, members.std(0, ddof=1), atol=1e-9)
    assert net.predict(X).tolist() == net.classes_[members.mean(0).argmax(1)].tolist()
    assert net.score(X, Y) > 0.9


def test_refitting_compiles_nothing(compilations, monkeypatch):
    # With these, an engine left to itself would compile narrower groups as soon as a member stopped.
    monkeypatch.setattr(pacing, "_COMPILING", 0)
    monkeypatch.setattr(pacing, "_SETTLED", 0)
    monkeypatch.setattr(pacing, "_SHORTEST_ROUND", 1e-12)
    monkeypatch.setattr(pacing, "_SHORTEST_CALL", 1e-12)
    monkeypatch.setattr(pacing, "_WORTH_REPLANNING", 1)
    net = NetClassifier(**SMALL | {"hidden": 5, "seeds": 48}, patience=30, class_weight="balanced")
    first = net.fit(X, Y).predict_proba(X)
    assert compilations
    compilations.clear()
    for change in ({"random_state": 1}, {"lr": 0.2, "patience": 2}, {"class_weight": {"elm": 3}}):
        other = clone(net).set_params(**change).fit(X[::-1] + 1, RANDOM.permutation(Y) if "lr" in change else Y[::-1])
        assert not np.allclose(other.predict_proba(X), first)
    assert not compilations


def test_random_state_repeats_and_neighbours_share_no_seed():
    one, same, other = (NetClassifier(**SMALL | {"random_state": state}).fit(X, Y) for state in (0, 0, 1))
    np.testing.assert_array_equal(one.predict_proba(X), same.predict_proba(X))
    assert not set(one.run_.members["seed"]) & set(other.run_.members["seed"])


def test_a_grid_search_over_a_pipeline_survives_joblib(tmp_path):
    pipeline = make_pipeline(StandardScaler(), NetClassifier(**CHEAP, random_state=0))
    search = GridSearchCV(pipeline, {"netclassifier__lr": [1e-7, 0.2]}, cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"netclassifier__lr": 0.2}
    joblib.dump(search, tmp_path / "search.joblib")
    np.testing.assert_array_equal(joblib.load(tmp_path / "search.joblib").predict_proba(X), search.predict_proba(X))


def test_a_fitted_estimator_holds_no_training_rows_and_its_run_can_be_stored(tmp_path):
    net = NetClassifier(**SMALL).fit(X, Y)
    assert X[7].tobytes() not in pickle.dumps(net)
    net.run_.save(tmp_path)
    np.testing.assert_allclose(jn.load(tmp_path).best().predict_proba(X), net.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("optimizer", jn.rules.OPTIMIZERS)
def test_every_optimizer_learns(optimizer):
    shape = {"hidden": 3} if optimizer == "alternate" else {} if optimizer == "perceptron" else {"model": "linear"}
    rate = {"lr": 0.05} if optimizer in ("adam", "adamw", "sdlm") else {}
    net, y = (
        NetClassifier(optimizer=optimizer, epochs=20, seeds=1, validation=0, random_state=0, **shape, **rate),
        Y == "oak",
    )
    has_probabilities = optimizer not in ("perceptron", "delta", "alternate")
    assert hasattr(net, "predict_proba") == has_probabilities != hasattr(net, "decision_function")
    assert net.fit(X, y).run_.record.settings[0]["optimizer"] == optimizer
    assert hasattr(net, "predict_proba") == has_probabilities
    assert net.score(X, y) > 0.9
    assert get_scorer("roc_auc")(net, X, y) >= roc_auc_score(y, net.predict(X))


def test_a_linear_regressor_finds_least_squares_for_several_targets():
    y = X @ RANDOM.normal(size=(3, 2)) * [1, 1000] + RANDOM.normal(size=(120, 2)) + [5, -300]
    net = NetRegressor(model="linear", optimizer="lm", weight_decay=0, validation=0, seeds=2).fit(X, y)
    mean, spread = net.predict(X, return_std=True)
    np.testing.assert_allclose(mean, LinearRegression().fit(X, y).predict(X), atol=1e-3)
    assert spread.shape == y.shape
    assert spread.max() < 1e-3


def test_class_weights_move_the_probabilities_as_bayes_rule_says():
    x, y = np.zeros((120, 3)), np.where(np.arange(120) < 30, "rare", "usual")
    for weights, rare in ((None, 0.25), ("balanced", 0.5), ({"rare": 9}, 0.75)):
        net = NetClassifier(**CHEAP | {"lr": 1.0}, weight_decay=0, class_weight=weights).fit(x, y)
        np.testing.assert_allclose(net.predict_proba(x[:1]), [[rare, 1 - rare]], atol=2e-3)


def test_one_hot_labels_come_back_one_hot():
    y = (Y[:, None] == np.unique(Y)).astype(np.uint8)
    by_label, by_column = (NetClassifier(**CHEAP, random_state=0).fit(X, one) for one in (Y, y))
    np.testing.assert_array_equal(by_column.predict(X), by_label.predict(X)[:, None] == np.unique(Y))


def test_only_enough_rows_give_a_validation_set():
    assert NetClassifier(**SMALL).fit(X, Y).run_.record.data["sizes"].keys() == {"train", "val"}
    tiny = NetClassifier(**CHEAP | {"validation": None}).fit(X[:3], Y[:3])
    assert tiny.run_.record.data["sizes"] == {"train": 3}
    assert tiny.predict(X[:3]).tolist() == Y[:3].tolist()


def test_divergence_is_reported_and_leaves_no_stale_fit():
    net = NetRegressor(**CHEAP).fit(X, X[:, 0])
    with pytest.raises(jn.SetupError, match="diverged"):
        net.set_params(lr=1e6).fit(X, X[:, 0])
    with pytest.raises(NotFittedError):
        net.predict(X)


def test_members_that_diverge_are_counted_and_left_out(monkeypatch):
    table = jn.store.record.Record.members_table
    monkeypatch.setattr(
        jn.store.record.Record,
        "members_table",
        lambda record: table(record).assign(status=["diverged", *["max_epochs"] * 3]),
    )
    with pytest.warns(ConvergenceWarning, match="1 of 4 members diverged"):
        net = NetClassifier(**SMALL).fit(pd.DataFrame(X, columns=list("abc")), Y)
    assert net.ensemble_.members["seed"].tolist() == net.run_.members["seed"].tolist()[1:]
    assert net.run_.record.coding.input_names == ("a", "b", "c")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"optimizer": "lm", "lr": 0.1}, "^lr would be ignored by optimizer=lm"),
        ({"optimizer": "adma"}, "did you mean adam"),
        ({"optimizer": jn.rules.sgd()}, "give a name"),
        ({"options": {"beta_1": 0.5}}, "did you mean beta1"),
        ({"options": {"lr": 0.5}}, "parameter of its own"),
        ({"options": {"beta1": 7}}, "beta1=7"),
        ({"seeds": 0}, "seeds=0"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(jn.SetupError, match=message):
        NetClassifier(**params).fit(X, Y)
