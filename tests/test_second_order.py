"""Second-order rules against closed forms, scikit-learn, SciPy and NIST's certified values."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
import specimens
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from specimens import flat, whole

import jaxnets as jn
from jaxnets import models, rules
from jaxnets.core.parts import static
from jaxnets.kernels import linalg
from jaxnets.objectives import landscape

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 5)) * [1, 2, 3, 0.5, 1]
Y = X @ RANDOM.normal(size=(5, 2)) + 1 + RANDOM.normal(size=(40, 2))


def fit(model, data, rule, **options):
    return jn.train(model, data, rule, **{"seeds": 1, "precision": "float64"} | options)


def assert_is_fit(ensemble, oracle, atol=1e-6):
    layer = ensemble.params["layer0"]
    np.testing.assert_allclose(layer["weight"][0], np.atleast_2d(oracle.coef_), atol=atol)
    np.testing.assert_allclose(layer["bias"][0], oracle.intercept_, atol=atol)


def test_newton_solves_a_quadratic_in_one_step():
    run = fit(models.linear(), whole(X, Y), rules.newton(weight_decay=0.1), epochs=jn.sweep(1, 9))
    assert_is_fit(run.select(epochs=1), Ridge(0.1 * len(X)).fit(X, Y), 1e-10)
    assert run.members[["status", "epochs"]].values.tolist() == [["max_epochs", 1], ["converged", 2]]


@pytest.mark.parametrize("formula", ["polak_ribiere", "fletcher_reeves"])
def test_conjugate_gradients_solve_a_quadratic_in_n_steps_and_no_fewer(formula):
    run, exact = (
        fit(models.linear(), whole(X, Y[:, 0]), rules.cg(formula=formula), epochs=jn.sweep(5, 6)),
        Ridge(0).fit(X, Y[:, 0]),
    )
    assert_is_fit(run.select(epochs=6), exact, 1e-9)
    assert np.abs(run.select(epochs=5).params["layer0"]["weight"] - exact.coef_).max() > 1e-5


@pytest.mark.parametrize("name", ["lm", "newton", "cg", "lbfgs", "alternate"])
def test_each_finds_penalised_logistic_regression_in_chunks(name, blobs, monkeypatch):
    monkeypatch.setattr(landscape, "_CHUNK", 16)
    monkeypatch.setattr(landscape, "_JACOBIAN_ROWS", 48)
    x, y = blobs["x"], blobs["y"]
    run = fit(models.linear(), whole(x, y), rules.OPTIMIZERS[name](weight_decay=0.02), loss="cross_entropy")
    oracle = LogisticRegression(alpha=0.02 * len(x), tol=1e-12, solver="newton-cg").fit(x, y)
    np.testing.assert_allclose(run.best().predict_proba(x), oracle.predict_proba(x), atol=1e-5)
    assert run.members["status"][0] == "converged"
    assert (np.diff(run.curves()["train_loss"])[:2] < 0).all()


@pytest.mark.parametrize(
    ("rows", "solver", "atol"), [(40, "dense", 1e-9), (9, "dense", 1e-9), (40, "matrix_free", 3e-3)]
)
def test_a_step_of_levenberg_marquardt_is_the_textbooks(rows, solver, atol):
    """With 9 rows there are fewer residuals than parameters."""
    model, data = models.mlp(3, activation="tanh"), whole(X[:rows], Y[:rows])
    start = flat(jn.probes.untrained(model, data, seeds=1, precision="float64"))[0]
    decays = np.repeat([0, 1, 0, 1], [3, 15, 2, 6])

    def residuals(point):
        bias, weight, last_bias, last = np.split(point, [3, 18, 20])
        return (np.tanh(X[:rows] @ weight.reshape(3, 5).T + bias) @ last.reshape(2, 3).T + last_bias - Y[:rows]).ravel()

    jacobian = np.array([residuals(start + 1e-30j * unit).imag / 1e-30 for unit in np.eye(26)]).T
    matrix = jacobian.T @ jacobian + np.diag(50 + 0.5 * decays)
    expected = start - np.linalg.solve(matrix, jacobian.T @ residuals(start) + 0.5 * decays * start)
    rule = rules.lm(damping=50, weight_decay=0.5, solver=solver)
    run = fit(model, data, rule, epochs=1, loss=jn.objectives.squared(reduction="sum"))
    np.testing.assert_allclose(flat(run.best())[0], expected, atol=atol)


@pytest.mark.parametrize("loss", ["cross_entropy", optax.softmax_cross_entropy])
def test_gauss_newton_for_cross_entropy_is_newton_on_a_linear_model(loss, blobs):
    data = whole(blobs["x"], blobs["y"])
    lm, newton = (
        flat(fit(models.linear(), data, rule(damping=2), epochs=1, loss=one).best())
        for rule, one in ((rules.lm, loss), (rules.newton, "cross_entropy"))
    )
    np.testing.assert_allclose(lm, newton, atol=1e-9)


@pytest.mark.parametrize(("rows", "inputs"), [(40, 5), (12, 20)])
def test_bayesian_regularisation_finds_the_evidences_ridge(rows, inputs):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, inputs)) * np.geomspace(1, 0.01, inputs)
    y = x[:, :3].sum(1) + 0.5 * random.normal(size=rows)
    oracle = BayesianRidge(fit_intercept=False, tol=1e-12, max_iter=9999, alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0)
    run = fit(models.linear(), whole(x, y), rules.bayes())
    np.testing.assert_allclose(flat(run.best())[0], oracle.fit(np.c_[np.ones(rows), x], y).coef_, atol=1e-4)
    assert run.members["status"][0] == "converged"


def test_bayesian_regularisation_keeps_a_large_net_from_fitting_noise():
    random, grid = np.random.default_rng(0), np.linspace(-1, 1, 200)
    x = np.linspace(-1, 1, 40)
    data = jn.data.from_arrays(
        x, np.sin(np.pi * x) + 0.2 * random.normal(size=40), x_test=grid, y_test=np.sin(np.pi * grid), validation=0
    )
    choices = jn.sweep(rules.lm(), rules.bayes(), rules.bayes(solver="matrix_free"))
    plain, *bayes = fit(models.mlp(15, activation="tanh"), data, choices, seeds=4, epochs=150).summary()["test_error"]
    assert max(bayes) < min(plain, 0.2) / 1.5
    assert bayes[0] == pytest.approx(bayes[1], rel=0.05)


@pytest.mark.parametrize("model", [models.mlp(6, activation="tanh"), models.rbf(6)], ids=["mlp", "rbf"])
def test_alternation_ends_each_turn_on_least_squares(model):
    run = fit(model, whole(X, Y), rules.alternate(weight_decay=0.01), epochs=jn.sweep(1, 4))
    for ensemble in run.ensembles():
        hidden = jn.probes.hidden_activations(ensemble, X)["layer0"][0]
        np.testing.assert_allclose(ensemble.predict(X), Ridge(0.01 * len(X)).fit(hidden, Y).predict(hidden), atol=1e-7)
    first, later = run.members["train_loss"]
    assert later < 0.9 * first


def test_levenberg_marquardt_works_in_float32_on_minibatches_and_by_marquardts_rule():
    x = np.linspace(-1, 1, 64)
    data, rule = whole(x, np.sin(np.pi * x)), rules.lm(damping_rule="marquardt")
    run = fit(models.mlp(5, activation="tanh"), data, rule, seeds=3, batch_size=32, epochs=60, precision="float32")
    assert set(run.members["status"]) == {"max_epochs"}
    assert run.members["train_error"].max() < 0.01


@pytest.mark.parametrize("name", ["cg", "lbfgs"])
def test_by_default_rounding_does_not_end_an_ill_conditioned_fit(name):
    u = np.linspace(0, 1, 60)
    x, y = u[:, None] ** np.arange(1, 7), np.sin(9 * u)
    run = jn.train(models.linear(), whole(x, y, scale="inputs"), name, seeds=1, epochs=5000)
    assert run.members["train_error"][0] == pytest.approx(np.std(Ridge(0).fit(x, y).predict(x) - y), rel=1e-3)


def test_a_net_that_the_evidence_crushes_has_stalled():
    run = jn.train(models.mlp(4, activation="tanh"), jn.data.load("xor"), "bayes", seeds=2)
    assert run.members["train_loss"].min() == pytest.approx(np.log(2), abs=1e-3)
    assert set(run.members["status"]) == {"stalled"}


def test_a_member_at_a_kink_has_stalled_and_one_without_a_gradient_has_diverged():
    def train(apply):
        model = lambda key: {"w": jnp.ones(1) * 2}, apply
        return fit(model, whole(X[:, 0], np.full(40, -1.0)), rules.lm()).members["status"][0]

    assert train(lambda params, x: jnp.abs(params["w"]) + 0 * x[:, 0]) == "stalled"
    assert train(lambda params, x: jnp.sqrt(params["w"] - 2) + 0 * x[:, 0]) == "diverged"


@pytest.mark.parametrize("size", [5, 192, 401])
def test_the_banded_gram_has_the_whole_lower_triangle(size):
    rows = np.random.default_rng(0).normal(size=(size, 100)).astype(np.float32)
    np.testing.assert_allclose(np.tril(jax.jit(linalg.lower_gram)(rows)), np.tril(rows @ rows.T), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "rule", "options", "message"),
    [
        (models.perceptron(), rules.adam(), {}, "use optimizer=perceptron or delta"),
        (models.perceptron(), rules.lm(), {}, "none pass through a threshold"),
        (models.mlp(activation="step"), rules.sgd(), {}, "use activation=sigmoid"),
        (models.mlp(), rules.perceptron(), {}, "use model=perceptron"),
        (models.linear(), rules.delta(), {"loss": "cross_entropy"}, "use loss=squared"),
        (models.mlp([900, 900]), rules.newton(solver="dense"), {}, "GB; use solver=matrix_free"),
        (models.mlp([20000, 20000]), rules.lm(solver="dense"), {}, "GB; use solver=matrix_free"),
        (models.mlp(dropout=0.1), rules.lm(), {}, "without dropout"),
        (specimens.NNX, rules.lbfgs(), {}, "batch norm"),
        (models.rnn(truncate=2), rules.cg(), {}, "drop truncate"),
        (models.mlp(), rules.cg(), {"batch_size": 8}, "batch_size=full"),
        (models.mlp(), rules.lm(), {"order": "replacement"}, "drop order"),
        (models.rnn(feedback="jordan"), rules.alternate(), {}, "optimizer=lm"),
        (models.mlp(), rules.bayes(), {"loss": specimens.absolute}, "needs a likelihood"),
    ],
)
def test_what_cannot_work_is_refused_before_compiling(model, rule, options, message, data, monkeypatch):
    monkeypatch.delattr("jaxnets.api.training.Population")
    with pytest.raises(jn.SetupError, match=message):
        jn.train(model, data, rule, **options)


class Formula(models.Model):
    """A NIST problem, from the first or the second of its starting points."""

    start: int
    _text: str = static()
    _starts: tuple = static()

    def init(self, key, train):
        return models.Weights(jnp.array(self._starts)[self.start])

    def apply(self, weights, x, key=None):
        return evaluate(self._text, jnp, weights.params, x)[:, None], ()


def evaluate(text, library, point, x):
    names = {name: getattr(library, name) for name in ("exp", "cos", "sin", "arctan", "pi")}
    names |= {"x": x[:, 0], "x1": x[:, 0], "x2": x[:, -1]} | {f"b{at + 1}": value for at, value in enumerate(point)}
    return eval(text, {"__builtins__": {}}, names)


def nist_problem(path):
    lines = path.read_text().splitlines()
    header = "\n".join(lines[:40]).partition("Model:")[2]
    text = " ".join(re.search(r"(?:log\[y\]|\by)\s*=(.*?)\+\s*e\s*$", header, re.DOTALL | re.MULTILINE)[1].split())
    points = np.array([line.split()[2:5] for line in lines[40:60] if re.match(r"\s*b\d+\s*=", line)], float).T
    table = np.loadtxt(lines[60:])
    y = np.log(table[:, 0]) if path.stem == "Nelson" else table[:, 0]
    return text.replace("[", "(").replace("]", ")"), points, table[:, 1:], y


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_levenberg_marquardt_meets_nists_certified_values_as_often_as_scipy(real_data):
    def solved(path):
        text, (*starts, certified), x, y = nist_problem(path)
        model = Formula(jn.sweep(0, 1), text, tuple(map(tuple, starts)))
        ours = [flat(one)[0] for one in fit(model, whole(x, y), rules.lm()).ensembles()]
        tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}
        theirs = [
            scipy.optimize.least_squares(lambda at: evaluate(text, np, at, x) - y, one, **tight).x for one in starts
        ]
        return np.isclose([ours, theirs], certified, rtol=1e-4, atol=0).all(2).sum(1)

    paths = sorted((real_data / "nist_strd").glob("*.dat"))
    ours, theirs = sum(map(solved, paths))
    print(f"of {2 * len(paths)}, jaxnets solves {ours} and SciPy {theirs}")
    assert len(paths) == 27
    assert ours >= max(50, theirs)
