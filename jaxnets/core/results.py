"""What training produces, as the engine hands it to the store."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped

SCORES = ("train_loss", "train_error", "val_loss", "val_error", "test_loss", "test_error")
#: What is known of each member, and its type.
COLUMNS: dict[str, type] = {"status": str, "epochs": int, "best_epoch": int, **dict.fromkeys(SCORES, float)}


@dataclasses.dataclass(frozen=True)
class Results:
    """Members go setting by setting, and seed by seed within a setting."""

    columns: dict[str, Shaped[np.ndarray, " members"]]
    #: For each setting, the kept weights of its seeds by name, stacked along the first axis.
    weights: list[dict[str, np.ndarray]]
    recorded_epochs: Int[np.ndarray, " points"]
    curves: dict[str, Float[np.ndarray, "members points"]]
    #: How it ran: plans, devices and times.
    facts: dict[str, Any]
