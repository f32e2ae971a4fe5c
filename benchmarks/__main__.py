"""Times jaxnets beside its peers on the device that is present. Run it with nothing else running."""

import contextlib
import importlib.util
import json
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks import contenders, standings, to_loss
from benchmarks.isolation import Processes, cores, in_processes
from benchmarks.speed import Race
from benchmarks.workloads import WORKLOADS, Workload, random_workload

_ALL_PARTS = ("speed", "random", "to_loss", "distortions", "memory", "stopping")
_MEMORY_JOBS = {
    "lm": ("8 members of lm, 1,001 parameters, 100,000 examples, 2 steps", "lm_members", ()),
    "lenet": ("32 LeNet-5 members, an epoch of MNIST", "lenet_members", ()),
    "stream": ("a streamed folder of 4,000 images", "streamed", (4000,)),
    "stream10": ("a streamed folder of 40,000 images", "streamed", (40_000,)),
}
_JOBS = flags.DEFINE_list("jobs", ",".join(_MEMORY_JOBS), "The jobs of the memory part.")
_PARTS = flags.DEFINE_list("parts", ",".join(_ALL_PARTS), "What to measure.")
_WORKLOADS = flags.DEFINE_list("workloads", ",".join(WORKLOADS), "The named workloads of the speed part.")
_MEMBERS = flags.DEFINE_list("members", "1x", "Their populations: each a number, or a multiple of the usual, as 32x.")
_BFLOAT16 = flags.DEFINE_list("bfloat16", "wide", "The workloads that jaxnets also runs in bfloat16.")
_PEERS = flags.DEFINE_list("peers", ",".join(contenders.LIBRARIES), "The libraries to race, where they are installed.")
_COMPILED = flags.DEFINE_list(
    "compiled", "speed,random", "The parts in which torch.compile races; it is slow to start."
)
_SPLIT = flags.DEFINE_list("split", "speed", "The parts in which stacked peers also race split over the cores by hand.")
_RANDOM = flags.DEFINE_integer("random", 30, "How many workloads the random part draws.")
_SEED = flags.DEFINE_integer("seed", 0, "Seeds the random workloads.")
_SECONDS = flags.DEFINE_float("seconds", 1.0, "The length of a timing. The median of three is shown.")
_JSON = flags.DEFINE_string("json", None, "A file for the rates of the speed part, which benchmarks.chart draws.")
flags.register_validator("parts", lambda parts: set(parts) <= set(_ALL_PARTS), "Unknown part.")
flags.register_validator("jobs", lambda names: set(names) <= set(_MEMORY_JOBS), "Unknown job.")
flags.register_validator("workloads", lambda names: set(names) <= set(WORKLOADS), "Unknown workload.")

_LONG_RUNS = {"tiny": 200_000, "table": 1000}


def _field(workload: Workload, part: str, on_cpu: bool) -> list[contenders.Contender]:
    libraries = [name for name in _PEERS.value if importlib.util.find_spec(name)]
    forms = {"compiled": part in _COMPILED.value, "split": part in _SPLIT.value}
    return [contenders.OURS, *contenders.peers(workload, libraries, on_cpu=on_cpu, **forms)]


def _speed(on_cpu: bool) -> None:
    """A GPU's host has cores to spare, so there every race compiles at once, before any is timed."""
    entries = [(name, WORKLOADS[name].with_members(size)) for name in _WORKLOADS.value for size in _MEMBERS.value]
    records = []
    for heat in [[entry] for entry in entries] if on_cpu else [entries]:
        with contextlib.ExitStack() as stack:
            races = []
            for name, workload in heat:
                field = _field(workload, "speed", on_cpu) + [contenders.MIXED] * (name in _BFLOAT16.value)
                processes = stack.enter_context(Processes())
                races.append((name, Race(workload, field, processes, on_cpu=on_cpu, at_once=not on_cpu)))
            for _, race in races:
                race.wait()
            records += [standings.show(name, race.workload, race.run(_SECONDS.value)) for name, race in races]
    if _JSON.value:
        Path(_JSON.value).write_text(json.dumps(records, indent=1) + "\n")


def _random(on_cpu: bool) -> None:
    random, records = np.random.default_rng(_SEED.value), []
    with Processes() as processes:
        for number in range(_RANDOM.value):
            workload = random_workload(random)
            field = _field(workload, "random", on_cpu) + (contenders.plans(workload) if on_cpu else [])
            race = Race(workload, field, processes, on_cpu=on_cpu, at_once=True)
            race.wait()
            records.append(standings.show(f"draw {number}", workload, race.run(_SECONDS.value)))
    standings.summarise(records)


def _to_loss() -> None:
    workload, shares = WORKLOADS["lm"], len(cores())
    calls = [(workload, range(first, workload.members, shares)) for first in range(shares)]
    times, losses = zip(*in_processes("benchmarks.to_loss:peer", calls, pinned=True), strict=True)
    loss = np.concatenate(losses).mean()
    print(f"\nlm: torch-lm takes {max(times):.2f} s for {to_loss.PEER_STEPS} steps, to a mean loss of {loss:.3g}")
    (ours,) = in_processes("benchmarks.to_loss:ours", [(workload, loss)])
    print(
        f"  jaxnets takes {ours[0]:.2f} s and {ours[1]} steps: {max(times) / ours[0]:.2f}x" if ours else "  not reached"
    )


def _distortions() -> None:
    print("\nlenet with distortions")
    affine = {"shift": 2, "zoom": 0.1, "squeeze": 0.1, "shear": 0.15, "rotate": 10}
    kinds: dict[str, dict[str, float]] = {
        "crop and flip": {"crop": 2, "flip": 0.5},
        "affine": affine,
        "affine and elastic": affine | {"elastic": 1.5},
    }
    (shares,) = in_processes("benchmarks.scale:distortion_shares", [(list(kinds.values()),)])
    for title, (low, middle, high) in zip(kinds, shares, strict=True):
        print(f"  {title}: {middle:+.0%} in time, with quartiles {low:+.0%} and {high:+.0%}")


def _memory() -> None:
    print("\npeak memory of the whole process")
    for name in _JOBS.value:
        title, function, args = _MEMORY_JOBS[name]
        ((seconds, gigabytes),) = in_processes(f"benchmarks.scale:{function}", [args])
        print(f"  {title}: {gigabytes:.2f} GB, {seconds:.1f} s")


def _stopping() -> None:
    print("\nwhen 90% of members stop in the first tenth, with compilation")
    for name, epochs in _LONG_RUNS.items():
        whole, early = (
            in_processes("benchmarks.scale:stopping", [(WORKLOADS[name], epochs, stop)])[0] for stop in (False, True)
        )
        print(f"  {name}, {epochs:,} epochs: {early:.1f} s against {whole:.1f} s, a share of {early / whole:.2f}")


def main(_: list[str]) -> None:
    ((machine, on_cpu),) = in_processes("benchmarks.scale:machine", [()])
    print(f"{len(cores())} cores, {machine}")
    for name in _PEERS.value:
        if not importlib.util.find_spec(name):
            print(f"{name} is missing, so ratios may flatter jaxnets; install it with: pip install '.[peers]'")
    if "speed" in _PARTS.value:
        _speed(on_cpu)
    if "random" in _PARTS.value:
        _random(on_cpu)
    if "to_loss" in _PARTS.value and importlib.util.find_spec("torch_levenberg_marquardt"):
        _to_loss()
    if "distortions" in _PARTS.value:
        _distortions()
    if "memory" in _PARTS.value:
        _memory()
    if "stopping" in _PARTS.value:
        _stopping()


if __name__ == "__main__":
    app.run(main)
