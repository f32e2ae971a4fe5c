"""Runs with made-up scores, for the tests of statistics and comparisons to share."""

import dataclasses

import numpy as np
from specimens import FIXTURES

import jaxnets as jn
from jaxnets.core.results import Assessment

STORED = FIXTURES / "format1"
TEMPLATE = jn.load(STORED).record
NAN = np.nan


def made_up(test, val=None, *, first_seed=0, settings=None, dropped=None, units=None, fingerprint="same", **columns):
    """A run with these errors, as (settings, seeds) or (settings, seeds, folds). NaN is a member that diverged."""
    test = np.atleast_3d(np.array(test, float))
    val = test if val is None else np.array(val, float)
    count, seeds, folds = test.shape
    errors = {"train": val.ravel(), "val": val.ravel(), "test": test.ravel()}
    columns = {
        "status": np.where(np.isnan(test.ravel()), "diverged", "max_epochs"),
        "epochs": np.ones(test.size, int),
        **{f"{split}_{name}": values for split, values in errors.items() for name in ("loss", "error")},
        **{name: np.ravel(values) for name, values in columns.items()},
    }
    settings = settings or [{"lr": number + 1} for number in range(count)]
    nothing, ensembles = np.empty((0, 1)), {"test": np.full(count, 0.0123)}
    assessed = units is not None and Assessment(ensembles, "test", units, np.ones(units.shape[1]), *[nothing] * 4)
    record = dataclasses.replace(
        TEMPLATE,
        settings=settings,
        swept=[name for name in settings[0] if len({setting[name] for setting in settings}) > 1],
        seeds=range(first_seed, first_seed + seeds),
        folds=folds,
        data={"name": "made up", "fingerprint": fingerprint, "sizes": dict.fromkeys(errors, 100)},
        results=dataclasses.replace(TEMPLATE.results, columns=columns, facts={"dropped": dropped or {}}),
        assessment=assessed or None,
    )
    return jn.Run(record)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)
