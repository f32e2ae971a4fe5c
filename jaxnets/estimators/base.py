"""What both estimators share: from hyper-parameters to a call of `train`."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from jaxnets.api.training import train
from jaxnets.config import flags
from jaxnets.config.assemble import train_arguments
from jaxnets.core import checks
from jaxnets.core.errors import SetupError, suggest
from jaxnets.core.sweeps import expand
from jaxnets.data import from_arrays
from jaxnets.engine.plan import Plan
from jaxnets.run.results import Run

#: With fewer rows, the default validation set would be too small to say when to stop.
FEWEST_ROWS_TO_VALIDATE = 100
#: Kept as they are. Anything else becomes the first.
INPUT_TYPES = (np.float64, np.float32)
_SETTINGS = flags.MODEL | flags.LOSS | flags.OPTIMIZER | flags.SCHEDULE | flags.TRAINING

Outputs = Float[np.ndarray, "examples outputs"]


# scikit-learn reads the parameters from the generated signature. Equality stays identity, and the repr its own.
@dataclasses.dataclass(eq=False, repr=False)
class NetEstimator(BaseEstimator):
    hidden: int | Sequence[int] | str | None = None
    _: dataclasses.KW_ONLY
    model: str | None = None
    activation: str | None = None
    dropout: float | None = None
    loss: str | None = None
    optimizer: str | None = None
    lr: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    schedule: str | None = None
    batch_size: int | str | None = None
    epochs: int | None = None
    patience: int | None = None
    validation: float | None = None
    scale: str = "all"
    precision: str | None = None
    options: Mapping[str, Any] | None = None
    seeds: int = 10
    random_state: int | np.random.RandomState | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ensemble_")

    def _checked(self, x: Any, y: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
        """Forgets the last fit first, so that one that fails cannot leave old weights under new labels."""
        self.__dict__.pop("ensemble_", None)
        return validate_data(self, x, y, dtype=INPUT_TYPES, multi_output=True, **options)

    def _train(self, x: np.ndarray, y: np.ndarray, **of_data: Any) -> None:
        seeds = checks.count("seeds", self.seeds)
        # Drawn, because with first_seed=random_state the populations of 0 and 1 would share all but one seed.
        split_seed, first_seed = check_random_state(self.random_state).randint(2**30, size=2).tolist()
        is_tiny = self.validation is None and len(x) < FEWEST_ROWS_TO_VALIDATE
        data = from_arrays(
            pd.DataFrame(x, columns=self.feature_names_in_, copy=False) if hasattr(self, "feature_names_in_") else x,
            y,
            validation=0 if is_tiny else self.validation,
            test=0,
            split_seed=split_seed,
            scale=self.scale,
            **of_data,
        )
        record = train(
            data=data,
            seeds=seeds,
            first_seed=first_seed,
            precision=self.precision,
            # Narrower groups would differ from fit to fit, and a search makes many fits.
            plan=Plan(steady=True),
            **self._train_arguments(),
        ).record
        # A run fresh from training holds the data, which must not go along when the estimator is saved.
        run = Run(record, [setting[kind] for setting in record.settings for kind in ("model", "loss")])
        best = run.best()
        if not len(best.healthy):
            raise SetupError("every member diverged; lower lr")
        if failed := seeds - len(best.healthy):
            warnings.warn(f"{failed} of {seeds} members diverged and are left out", ConvergenceWarning, stacklevel=3)
        self.run_, self.n_iter_ = run, int(best.members["epochs"].max())
        # In float32, a row's prediction would vary in its last digits with the number of rows beside it.
        self.ensemble_ = dataclasses.replace(best.at(best.healthy), precision="float64")

    def _train_arguments(self) -> dict[str, Any]:
        own = {name: value for name, value in self.get_params(deep=False).items() if name in _SETTINGS}
        if not isinstance(self.options, Mapping | None):
            raise SetupError(f"options={self.options!r} is not allowed; give a dict, such as {{'beta1': 0.8}}")
        for name in self.options or ():
            if name not in _SETTINGS or name in own:
                remedy = "give it as a parameter of its own" if name in own else suggest(str(name), _SETTINGS)
                raise SetupError(f"options cannot hold {name}; {remedy}")
        values = {name: value for name, value in {**own, **(self.options or {})}.items() if value is not None}
        for name in ("model", "loss", "optimizer", "schedule"):
            if not all(isinstance(one, str) for one in expand(values.get(name, ""))):
                raise SetupError(f"{name} is a {type(values[name]).__name__}; give a name, as jaxnets list shows")
        try:
            return train_arguments(values)
        except SetupError as error:
            raise SetupError(str(error).replace("--", "")) from error.__cause__

    def _moments(self, x: Any) -> tuple[Outputs, Outputs]:
        check_is_fitted(self)
        return self.ensemble_.moments(validate_data(self, x, dtype=INPUT_TYPES, reset=False))
