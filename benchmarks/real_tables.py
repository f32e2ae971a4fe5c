"""Real tables, as arguments of `from_arrays`: scikit-learn's bundled ones, and those in `$JAXNETS_DATA`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

import jaxnets as jn

BUNDLED = ("iris", "wine", "breast_cancer", "digits", "diabetes")
_FILES = {
    "sonar": "sonar/sonar.all-data",
    "peterson_barney": "peterson_barney/pb52.csv",
    **{name: f"proben1/{name}.dt" for name in ("cancer1", "thyroid1", "building1")},
}
TABLES = (*BUNDLED, *_FILES)


def is_present(name: str) -> bool:
    return name in BUNDLED or _path(name).is_file()


def read(name: str) -> dict[str, Any]:
    import pandas as pd
    from sklearn import datasets

    if name in BUNDLED:
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return {"x": x, "y": y}
    if name == "sonar":  # The named set has the paper's split and another order of rows.
        table = pd.read_csv(_path(name), header=None)
        return {"x": table.iloc[:, :-1].to_numpy(), "y": table.iloc[:, -1].to_numpy(str)}
    if name == "peterson_barney":
        return jn.data.DATA_SETS[name].read(_folder())
    return _proben1(_path(name))


def _proben1(path: Path) -> dict[str, Any]:
    """With Prechelt's test rows. His validation rows join the training rows, for each contender to use its own way."""
    lines = path.read_text().splitlines()
    header = {key: int(value) for key, value in (line.split("=") for line in lines[:7])}
    x, outputs = np.hsplit(np.loadtxt(lines[7:]), [header["bool_in"] + header["real_in"]])
    y, tested = outputs.argmax(1) if header["bool_out"] else outputs, header["test_examples"]
    return {"x": x[:-tested], "y": y[:-tested], "x_test": x[-tested:], "y_test": y[-tested:]}


def _path(name: str) -> Path:
    return _folder() / _FILES[name]


def _folder() -> Path:
    return Path(os.environ.get("JAXNETS_DATA", ""))
