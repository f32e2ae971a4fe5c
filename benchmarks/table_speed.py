"""The timed jobs on tables, and the files that the timed commands need. Each runs in a fresh process."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnets as jn
from benchmarks import real_tables
from benchmarks.table_accuracy import all_cores, peer_error

FOLDS = 5
_LR, _BATCH, _COLUMNS, _TEXT_COLUMNS, _TRAINING_ROWS = 0.001, 32, 50, 5, 2000


def our_folds(name: str, seeds: int, epochs: int | None) -> tuple[float, float, float]:
    """Seconds with compiling and without, and the mean error. `epochs` fixes the work; else it is the default."""
    arrays = real_tables.read(name)

    def job() -> jn.Run:
        data = jn.data.from_arrays(arrays["x"], arrays["y"], folds=FOLDS, validation=epochs and 0)
        if epochs is None:
            return jn.train("mlp", data, seeds=seeds)
        rule = jn.rules.adam(_LR, weight_decay=0)
        return jn.train(jn.models.mlp(100), data, rule, seeds=seeds, batch_size=_BATCH, epochs=epochs, patience=0)

    (cold, _), (warm, run) = _timed(job), _timed(job)
    return cold, warm, run.members["test_error"].mean() * (1 if arrays["y"].dtype.kind == "f" else 100)


def peer_folds(name: str, seeds: int, epochs: int | None) -> tuple[float, float]:
    """Seconds on all cores, once its processes have started; and the mean error."""
    arrays = real_tables.read(name)
    x, y = arrays["x"], arrays["y"]
    fixed = {"alpha": 0, "learning_rate_init": _LR, "batch_size": _BATCH, "max_iter": epochs}
    options = {} if epochs is None else fixed | {"n_iter_no_change": epochs}
    splitter = (KFold if y.dtype.kind == "f" else StratifiedKFold)(FOLDS, shuffle=True, random_state=0)
    folds = [((x[train], y[train]), (x[test], y[test])) for train, test in splitter.split(x, y)]
    fit = joblib.delayed(peer_error)
    with all_cores() as parallel:
        parallel(fit(*folds[0], seed, max_iter=1) for seed in range(4 * joblib.cpu_count()))
        seconds, errors = _timed(lambda: parallel(fit(*one, seed, **options) for one in folds for seed in range(seeds)))
    return seconds, float(np.mean(errors))


def estimator(rows: int, seeds: int | None) -> tuple[float, float, float, float]:
    """Seconds to fit, to fit again and to predict, and the percentage misclassified. No seeds means scikit-learn."""
    from jaxnets.estimators import NetClassifier

    warnings.simplefilter("ignore", ConvergenceWarning)
    x, y = make_classification(2 * rows, 20, n_informative=10, n_classes=3, random_state=0)
    net = NetClassifier(seeds=seeds) if seeds else MLPClassifier()
    model = net if seeds else make_pipeline(StandardScaler(), net)
    fits = []
    for random_state in range(4):
        net.set_params(random_state=random_state)
        fits.append(_timed(lambda: model.fit(x[:rows], y[:rows]))[0])
    predictions = [_timed(lambda: model.predict(x[rows:]))[0] for _ in range(5)]
    return (
        fits[0],
        float(np.median(fits[1:])),
        float(np.median(predictions)),
        100 - 100 * model.score(x[rows:], y[rows:]),
    )


def prepare_million(folder: Path, rows: int) -> None:
    """`new.csv`, of numbers with six decimals and some columns of text; and `run`, a default run on its like."""
    from pyarrow import Table, csv

    random = np.random.default_rng(0)

    def table(count: int) -> pd.DataFrame:
        columns: dict[str, Any] = {
            f"x{at}": random.normal(size=count).round(6) for at in range(_COLUMNS - _TEXT_COLUMNS)
        }
        colours = ["red", "green", "blue", "grey"]
        columns |= {
            f"c{at}": pd.Categorical.from_codes(random.integers(4, size=count), colours) for at in range(_TEXT_COLUMNS)
        }
        return pd.DataFrame(columns)

    known = table(_TRAINING_ROWS)
    known["kind"] = known[["x0", "x1", "x2"]].idxmax(axis=1)
    known.to_csv(folder / "known.csv", index=False)
    jn.train("mlp", jn.data.load(folder / "known.csv", target="kind"), out=folder / "run")
    csv.write_csv(Table.from_pandas(table(rows)), folder / "new.csv", csv.WriteOptions(quoting_style="none"))


def prepare_report(folder: Path, members: int) -> None:
    """`run`, a sweep of ten settings."""
    rule = jn.rules.adam(jn.sweep(0.001, 0.003, 0.01, 0.03, 0.1), weight_decay=jn.sweep(1e-4, 1e-2))
    data = jn.data.from_arrays(**real_tables.read("wine"))
    jn.train(jn.models.mlp(8), data, rule, seeds=max(1, members // 10), out=folder / "run")


def _timed[T](job: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result
