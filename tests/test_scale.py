"""The same results on any number of devices and processes, under a user's own pmap, and from a stream."""

import os
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
import specimens
from PIL import Image
from specimens import assert_same_runs, flat, whole

import jaxnets as jn
from jaxnets import models, rules
from jaxnets.engine import cluster, mesh, streamed
from jaxnets.kernels import backend

RANDOM = np.random.default_rng(0)
IMAGES, LABELS = RANDOM.integers(0, 256, (41, 6, 7, 3), np.uint8), np.arange(41) % 3
CNN = {"model": models.cnn(3, dropout=0.2), "distortion": jn.distortion(shift=1, flip=0.5), "batch_size": 10}


def show_devices(monkeypatch, count):
    monkeypatch.setattr(backend, "devices", lambda: specimens.devices(count))


@pytest.mark.parametrize(
    ("devices", "seeds", "shape", "options"),
    [
        (3, 7, (3, 1), CNN),
        (4, 2, (2, 2), CNN),
        (3, 1, (1, 3), CNN),
        (4, 1, (1, 4), {"model": specimens.Linen, "batch_size": 9}),
        (4, 2, (2, 2), {"model": models.mlp(3), "rule": rules.lm(damping=9)}),
        (4, 37, (4, 1), {"model": models.mlp(3), "rule": rules.sgd(0.5), "batch_size": 8, "patience": 1}),
    ],
    ids=["members", "both", "batch", "batch norm", "lm", "stopping"],
)
@pytest.mark.slow
def test_any_mesh_gives_the_results_of_one_device(devices, seeds, shape, options, data, monkeypatch):
    options = {
        "data": jn.data.from_arrays(IMAGES, LABELS) if options is CNN else data,
        "seeds": seeds,
        "epochs": 5,
    } | options
    expected = jn.train(**options)
    show_devices(monkeypatch, devices)
    run = jn.train(**options)
    assert (run.info["device_count"], tuple(run.info["plans"][0]["mesh"].values())) == (devices, shape)
    assert_same_runs(run, expected)


def test_a_split_batch_really_is_shared_out(data, monkeypatch):
    programs, compile_ = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *args: programs.append(compile_(*args)) or programs[-1])
    show_devices(monkeypatch, 4)
    jn.train(models.mlp(7), data, seeds=1, batch_size=44, epochs=1)
    text = max((program.as_text() for program in programs), key=len)
    assert "all-reduce" in text
    assert "f32[7,11]" in text
    assert "f32[7,44]" not in text


def test_a_large_model_takes_columns_from_the_members():
    devices = jax.devices()[:4]
    assert [tuple(mesh.arrange(devices, 9, least).shape.values()) for least in (1, 2, 3, 99)] == [
        (4, 1),
        (2, 2),
        (1, 4),
        (1, 4),
    ]


def test_the_public_step_equals_train_under_pmap_over_members_and_over_the_batch(data):
    model, rule = models.mlp(5), rules.sgd(0.1, momentum=0.9, weight_decay=0.01, clip=1.0, schedule="cosine")
    options = {"batch_size": 24, "epochs": 2}
    data = whole(*(array[:48] for array in data.split("train")), scale="all")
    expected = flat(jn.train(model, data, rule, seeds=4, order="fixed", **options).best())
    trainer = jn.stepper(model, data, rule, **options)
    for seeds, axis, positions in (
        (np.arange(4), None, np.tile(np.arange(24), (4, 1))),
        (np.full(3, 2), "data", np.arange(24).reshape(3, 8)),
    ):
        states, step = (
            jax.pmap(trainer.init)(seeds),
            jax.pmap(lambda *args, axis=axis: trainer.step(*args, axis), "data"),
        )
        for first in (0, 24, 0, 24):
            states, _ = step(states, trainer.batch(first + positions))
        np.testing.assert_allclose(flat(jax.device_get(states.weights)), expected[seeds], atol=1e-5)
    with pytest.raises(jn.SetupError, match="epoch by epoch"):
        jn.stepper(model, data, "lm")


@pytest.fixture
def folder(tmp_path):
    for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (tmp_path / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / str(label) / f"{number}.png")
    return tmp_path / "images"


@pytest.mark.parametrize(("order", "seeds", "devices"), [("permuted", 1, 1), ("fixed", 5, 1), ("fixed", 2, 4)])
@pytest.mark.slow
def test_a_stream_trains_as_the_images_in_memory_do(folder, order, seeds, devices, monkeypatch):
    """A stream has seed 0's order. Blocks of 8 leave partial ones in every split."""
    monkeypatch.setattr(streamed, "_BLOCK_IMAGES", 8)
    options = CNN | {
        "order": order,
        "seeds": seeds,
        "batch_size": 4,
        "epochs": 6,
        "patience": 2,
        "metrics": "top2_error",
    }
    expected = jn.train(data=jn.data.load(folder, validation=0.25), **options)
    show_devices(monkeypatch, devices)
    run = jn.train(data=jn.data.load(folder, validation=0.25, stream="always"), **options)
    assert_same_runs(run, expected)
    with pytest.raises(jn.SetupError, match="stream=never"):
        jn.train(models.linear(), jn.data.load(folder, stream="always"), "lm")


def launch(tmp_path, *flags):
    address = specimens.loopback_address()
    command = [
        sys.executable,
        "-m",
        "jaxnets",
        "train",
        f"--coordinator={address}",
        "--processes=2",
        "--hidden=4",
        *flags,
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    return [subprocess.Popen([*command, f"--process_id={number}"], env=environment, **pipes) for number in range(2)]


@pytest.mark.parametrize("seeds", [1, 7])
@pytest.mark.slow
def test_two_processes_give_the_results_of_one_and_write_them_once(seeds, tmp_path):
    processes = launch(tmp_path, f"--seeds={seeds}", "--optimizer=sgd", "--epochs=2,3")
    outputs = [process.communicate(timeout=240) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert ["Stored in" in out for out, _ in outputs] == [True, False]
    (directory,) = (tmp_path / "runs").iterdir()
    run = jn.load(directory)
    assert (run.info["device_count"], run.info["process_count"]) == (4, 2)
    assert_same_runs(run, jn.train(models.mlp(4), jn.data.load("digits"), "sgd", seeds=seeds, epochs=jn.sweep(2, 3)))


@pytest.mark.slow
def test_when_one_process_dies_the_other_exits_with_an_error(tmp_path):
    leader, other = launch(tmp_path, "--seeds=1", "--epochs=10000000", "--patience=0", "--out=run")
    try:
        assert any(line.startswith("epoch") for line in leader.stderr)
        other.kill()
        began = time.monotonic()
        leader.communicate(timeout=120)
        print(f"it took {time.monotonic() - began:.0f} s")
        assert leader.returncode != 0
        assert not (tmp_path / "run" / "run.json").exists()
    finally:
        for process in (leader, other):
            process.kill()
            process.communicate()


@pytest.mark.parametrize(
    ("environment", "address"),
    [
        (
            {"SLURM_STEP_NODELIST": "rack[2-3]-node[07,09],b", "SLURM_NTASKS": "4", "SLURM_JOB_ID": "4099"},
            "rack2-node07:61443",
        ),
        ({"SLURM_STEP_NODELIST": "node1", "SLURM_NTASKS": "1", "SLURM_JOB_ID": "1"}, None),
        ({"TPU_WORKER_HOSTNAMES": "pod-0,pod-1"}, "pod-0:8476"),
        ({}, None),
    ],
)
def test_a_scheduler_is_detected_and_the_coordinator_listens_only_at_its_address(environment, address, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(
        jax.distributed,
        "initialize",
        lambda *args, **options: calls.append((args[0], options["coordinator_bind_address"])),
    )
    cluster.join_cluster(processes=1)
    cluster.join_cluster()
    assert calls == [(address, address)] * bool(address)
