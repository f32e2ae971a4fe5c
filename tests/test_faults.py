"""Real processes are killed at random moments and resumed. `JAXNETS_KILLS` sets the kills for each case."""

import os
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from specimens import assert_same_runs, loopback_address

import jaxnets as jn
from jaxnets.store import directory

KILLS = int(os.environ.get("JAXNETS_KILLS", "1"))
pytestmark = [pytest.mark.optimised] * (KILLS > 1)
CASES = {
    "sgd": "--data=digits --hidden=16 --dropout=0.2 --optimizer=sgd --lr=0.02 --momentum=0.9 --seeds=5 --epochs=150",
    "lm": "--data=curve.npz --hidden=8 --activation=tanh --optimizer=lm --seeds=3 --epochs=150 --keep=best",
    "streamed": "--data=images --stream=always --model=cnn --channels=3 --shift=1 --flip=0.5 --seeds=2 --epochs=3",
    # Smooth, as it also resumes on other devices, whose rounding could flip a ReLU.
    "cluster": "--data=curve.npz --hidden=4 --activation=tanh --dropout=0.1 --optimizer=sgd --lr=0.01 --seeds=3 "
    "--epochs=3500",
}


def launch(folder, flags, processes=1, devices=1):
    address = loopback_address()
    cluster = [f"--coordinator={address}", f"--processes={processes}"] * (processes > 1)
    command = [sys.executable, "-m", "jaxnets", "train", *flags.split(), *cluster]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    with (folder / "log").open("a") as log:
        return [
            subprocess.Popen(
                command + [f"--process_id={number}"] * bool(cluster),
                cwd=folder,
                env=environment,
                stdout=log,
                stderr=log,
            )
            for number in range(processes)
        ]


def finish(folder, *arguments, **options):
    assert {job.wait(300) for job in launch(folder, *arguments, **options)} == {0}, (folder / "log").read_text()


def wait_until(holds, jobs):
    deadline = time.monotonic() + 300
    while not holds() and jobs[0].poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def kill_at_random(jobs, out, chance, *, after_a_checkpoint):
    """Gives whether a write was under way, or None if the run was stored first."""
    before = directory.numbered_checkpoints(out)[:1]
    if after_a_checkpoint or chance.random() < 0.8:
        wait_until(lambda: directory.numbered_checkpoints(out)[:1] not in (before, []), jobs)
        time.sleep(chance.uniform(0, 0.3))
        if chance.random() < 0.5:
            wait_until((out / directory.INCOMING).exists, jobs)
            time.sleep(chance.uniform(0, 0.02))
    else:
        time.sleep(chance.uniform(0, 5))
    for job in chance.sample(jobs, len(jobs)):
        job.kill()
    statuses = [job.wait() for job in jobs]
    assert set(statuses) <= {0, -9}, (out.parent / "log").read_text()
    return (out / directory.INCOMING).exists() if directory.is_in_progress(out) else None


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_bits(case, tmp_path):
    numbers = np.random.default_rng(0)
    x = numbers.normal(size=(400, 5))
    np.savez(tmp_path / "curve.npz", x=x, y=np.sin(x.sum(1)) + numbers.normal(0, 0.1, len(x)))
    if case == "streamed":
        for number, image in enumerate(numbers.integers(0, 256, (1800, 8, 8), np.uint8)):
            (tmp_path / "images" / str(number % 3)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(tmp_path / "images" / str(number % 3) / f"{number}.pgm")
    flags, processes, out = f"{CASES[case]} --patience=0", 1 + (case == "cluster"), tmp_path / "run"
    finish(tmp_path, f"{flags} --out=whole", processes)
    expected, chance, kills, elsewhere = jn.load(tmp_path / "whole"), random.Random(case), [], None

    def check_and_clear():
        if was_unfinished := directory.is_in_progress(out):
            finish(tmp_path, "--resume --out=run", processes)
        assert_same_runs(run := jn.load(out), expected, exactly=True)
        assert run.info["resumed_steps"] > 0 or not was_unfinished
        shutil.rmtree(out)

    while len(kills) < KILLS:
        jobs = launch(tmp_path, f"{flags} --resume --out=run --checkpoint_seconds=0.02", processes)
        was_writing = kill_at_random(jobs, out, chance, after_a_checkpoint=not out.exists())
        kills += [was_writing] * (was_writing is not None)
        if not elsewhere and directory.numbered_checkpoints(out):
            elsewhere = shutil.copytree(out, tmp_path / "elsewhere")
        if not directory.is_in_progress(out) or len(kills) == KILLS:
            check_and_clear()
    print(f"{case}: {len(kills)} kills, {sum(kills)} of them during a write")

    if KILLS > 1 or case == "cluster":
        finish(tmp_path, "--resume --out=elsewhere", devices=1 if case == "cluster" else 3)
        assert_same_runs(jn.load(elsewhere), expected)


def test_sigterm_saves_a_run_that_then_needs_no_other_flag(tmp_path):
    (job,) = launch(tmp_path, "--data=xor --model=specimens:narrow --epochs=1e9 --patience=0 --out=run")
    wait_until(lambda: "Training" in (tmp_path / "log").read_text(), [job])
    time.sleep(1)
    job.terminate()
    assert job.wait(120) == 130
    assert "jaxnets train --resume --out=run, and --model again" in (tmp_path / "log").read_text()
    with pytest.warns(UserWarning, match="in progress"):
        assert jn.load(tmp_path / "run").members["epochs"].min() > 0
