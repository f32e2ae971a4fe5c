"""The memory plan: budgets, container limits, and members that wait on disk."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from specimens import assert_same_runs

import jaxnets as jn
from jaxnets.core import spill
from jaxnets.core.limits import host_memory_bytes
from jaxnets.core.sizes import in_bytes
from jaxnets.engine import memory, workers
from jaxnets.store import arrays


def test_members_that_wait_on_disk_give_the_same_bits(data, tmp_path, monkeypatch):
    model, rule = jn.models.mlp(5, dropout=0.2), jn.rules.sgd(jn.sweep(0.5, 0.1), momentum=0.9)
    options = {"seeds": 9, "epochs": 8, "patience": 2, "plan": jn.Plan(layout="vmap", width=2)}
    expected = jn.train(model, data, rule, **options)
    monkeypatch.setattr(memory, "_STILL_TO_COME", 1e15)
    monkeypatch.setattr(spill, "CHUNK_BYTES", 256)
    monkeypatch.setattr(arrays, "_MOST_IN_MEMORY", 0)
    run = jn.train(model, data, rule, **options, out=tmp_path)
    assert (expected.info["spilled"], run.info["spilled"], run.info["workers"]) == (False, True, 1)
    assert_same_runs(run, expected, exactly=True)
    assert_same_runs(jn.load(tmp_path), expected, exactly=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "100MB"}, r"needs 0\.\d\d GB before any training .* memory allows 0.10 GB; use less data"),
        ({"memory": "1GB", "model": jn.models.mlp([9000, 9000])}, "even one member .* GB.* a smaller model"),
        ({"model": jn.models.mlp([900_000, 900_000])}, "this machine or container has"),
        ({"memory": "2"}, "such as 2GB"),
    ],
)
def test_what_cannot_fit_is_refused_before_anything_is_compiled(options, message, data, tmp_path, monkeypatch):
    monkeypatch.delattr(workers, "_compile")
    with pytest.raises(jn.SetupError, match=message):
        jn.train(**{"model": jn.models.mlp(3)} | options, data=data, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("own", "limits", "expected"),
    [
        ("0::/job/step", {"job/memory.max": "3000", "job/step/memory.max": "max"}, 3000),
        ("4:memory:/docker/a\n3:cpu:/", {"memory/memory.limit_in_bytes": "5000"}, 5000),
    ],
)
def test_a_containers_limit_is_found(own, limits, expected, tmp_path):
    for name, text in ({"proc/self/cgroup": own} | {f"sys/fs/cgroup/{name}": limits[name] for name in limits}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host_memory_bytes(tmp_path) == expected


def test_amounts_are_read_as_people_write_them():
    amounts = {"2GB": 2 * 10**9, "2 gb": 2 * 10**9, "1.5GiB": 3 * 2**29, "512M": 2**29, 4096: 4096}
    assert {text: in_bytes("memory", text) for text in amounts} == amounts


@given(hnp.arrays(st.sampled_from(["f4", "f8", "i4", "S3"]), hnp.array_shapes(min_dims=0, min_side=0)), st.booleans())
def test_our_archives_and_numpys_open_each_other(tmp_path_factory, array, is_transposed):
    path, array = tmp_path_factory.getbasetemp() / "arrays.npz", array.T if is_transposed else array
    arrays.save(path, [("a/b", array)])
    with np.load(path) as archive:
        np.testing.assert_array_equal(archive["a/b"], array, strict=True)
    np.savez(path, a=array)
    np.testing.assert_array_equal(arrays.load(path)["a"], array, strict=True)
