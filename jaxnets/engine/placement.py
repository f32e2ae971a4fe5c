"""A data set on the device."""

import functools

import jax
import numpy as np

from jaxnets.core.examples import Examples
from jaxnets.data import Dataset


class PlacedData:
    """Holds the inputs on the device once, for every split and every setting."""

    def __init__(self, dataset: Dataset, precision: str) -> None:
        self._dataset, self._dtype = dataset, np.dtype(precision)
        scaler = dataset.coding.input_scaler
        if dataset.x.dtype == np.uint8:
            self._x = jax.device_put(dataset.x)
            self._scaling = jax.device_put((scaler.mean.astype(precision), scaler.gain.astype(precision)))
        else:
            self._x, self._scaling = jax.device_put(scaler.apply(dataset.x, precision)), None

    def splits(self, output_activation: str) -> dict[str, Examples]:
        """The examples of each split, with targets as that output activation needs them."""
        coding, y = self._dataset.coding, self._dataset.y
        scaler = coding.scaler_for(output_activation)
        y = y if coding.targets.task.kind == "multiclass" else scaler.apply(y, self._dtype)
        examples = functools.partial(
            Examples,
            x=self._x,
            y=jax.device_put(y),
            scaling=self._scaling,
            target_unit=jax.device_put((scaler.spread / scaler.spread.max()).astype(self._dtype)),
            task=coding.targets.task,
        )
        return {name: examples(rows=jax.device_put(rows)) for name, rows in self._dataset.rows.items()}
