"""Fits a population into memory, from shapes alone and before anything is compiled."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxnets.core.errors import SetupError
from jaxnets.core.limits import host_memory_bytes
from jaxnets.core.sizes import in_words
from jaxnets.data import Dataset
from jaxnets.engine import cluster
from jaxnets.kernels import backend

# Python, the libraries and the compiler; then the programs of each cohort, and each member's rows in the tables.
_RUNTIME, _A_COHORT, _A_MEMBER = 700e6, 15e6, 1000
# What the compiler and a checkpoint may yet add to what the process holds when training begins.
_STILL_TO_COME = 700e6
# A group's state is also copied on its way in and out.
_STATE_COPIES = 2
_DEVICE_SHARE = 0.9


class Demand(NamedTuple):
    """Of one cohort."""

    members: int
    width: int
    #: Of the mesh. A group has at least a member for each.
    rows: int
    #: Bytes for one member: what it holds, and what its programs write on top.
    state: int
    scratch: int

    @property
    def at_work(self) -> int:
        return _STATE_COPIES * self.state + self.scratch


class Room(NamedTuple):
    """Of these only `widths` can change a result, by rounding; so they do not depend on what is free just now."""

    #: For each cohort, the most members in a group.
    widths: list[int]
    groups_at_once: int
    #: Whether members must wait on disk while others train.
    is_crowded: bool
    #: The estimated peak of this process.
    peak: int


class Budget:
    """The memory of this process. It refuses at once data or a population that could never fit."""

    def __init__(self, asked: int | None, data: Dataset, precision: str, members: int) -> None:
        machine = host_memory_bytes()
        self._limit = _least(min(asked or machine, machine))
        self._whose = f"memory allows {in_words(asked)}" if asked and asked <= machine else None
        self._whose = self._whose or f"this machine or container has {in_words(machine)}"
        # Bytes go to the device as they are. Other inputs are scaled on the way, which makes one more copy.
        values = 0 if data.streams else data.x.size
        self._on_device = values if data.x.dtype == np.uint8 else values * np.dtype(precision).itemsize
        held = values * data.x.dtype.itemsize + self._on_device * (1 + (data.x.dtype != np.uint8))
        self._fixed = _RUNTIME + held + members * _A_MEMBER
        if self._fixed > self._limit:
            parts = f"{in_words(_RUNTIME)} for JAX, {in_words(held)} for the data"
            parts += f" and {in_words(members * _A_MEMBER)} for the members' tables"
            raise self._refusal(f"this run needs {in_words(self._fixed)} before any training ({parts})", "less data")

    def divide(self, demands: Sequence[Demand], workers: int) -> Room:
        import psutil

        fixed = self._fixed + _A_COHORT * min(len(demands), 1 + (self._limit - self._fixed) // 4 // _A_COHORT)
        widths = [self._width(demand, self._limit - fixed) for demand in demands]
        group = max(width * self._on_host(one) for width, one in zip(widths, demands, strict=True))
        used = psutil.Process(os.getpid()).memory_info().rss
        taken = max(fixed, used + _STILL_TO_COME)
        free = _least(min(self._limit, used + psutil.virtual_memory().available) - taken)
        # Each member is on the shelf, and in its group too.
        states = sum(one.members * one.state for one in demands)
        at_once = max(1, min(workers, int(free // group)))
        is_crowded = _STATE_COPIES * states + at_once * group > free
        if backend.platform() != "cpu":
            busiest = max(width * one.at_work for width, one in zip(widths, demands, strict=True))
            is_crowded |= (states + busiest) / min(one.rows for one in demands) > self._device_room()
        return Room(
            widths, at_once, is_crowded, int(taken + at_once * group + _STATE_COPIES * states * (not is_crowded))
        )

    def _width(self, demand: Demand, room: float) -> int:
        most, needed = math.floor(room / self._on_host(demand) / demand.rows), demand.rows * self._on_host(demand)
        if most < 1:
            raise self._refusal(
                f"even one member at a time needs about {in_words(self._limit - room + needed)}",
                "a smaller model, a smaller batch_size",
            )
        if backend.platform() != "cpu":
            # A member too large for one device has its batch split over several.
            scratch = demand.scratch * demand.rows / jax.device_count()
            needed = _STATE_COPIES * demand.state + int(scratch)
            if (most := min(most, math.floor(self._device_room() / needed))) < 1:
                raise SetupError(
                    f"one member needs about {in_words(needed)} of the device, which has "
                    f"{in_words(max(0, self._device_room()))} to spare; use a smaller model or a smaller batch_size"
                )
        return min(demand.width, most * demand.rows)

    def _on_host(self, demand: Demand) -> int:
        return demand.at_work if backend.platform() == "cpu" else _STATE_COPIES * demand.state

    def _device_room(self) -> float:
        return _least(_DEVICE_SHARE * backend.memory_bytes() - self._on_device)

    def _refusal(self, need: str, smaller: str) -> SetupError:
        return SetupError(f"{need}, but {self._whose}; use {smaller} or more memory")


def _least(size: float) -> float:
    """Over the processes of a cluster, which must all plan alike."""
    return 1e3 * float(cluster.from_all(np.float32(size / 1e3)).min())
