import gc
import os
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest
from specimens import AS_FOR_USERS, QUICKLY

import jaxnets as jn
from jaxnets.engine import workers
from jaxnets.kernels import backend

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_num_cpu_devices", 4)
# Most tests take a few steps on a few rows, so their time is all code generation. XLA's own passes still run.
# This reaches subprocesses too.
os.environ["XLA_FLAGS"] = " ".join(f"--{name}={str(value).lower()}" for name, value in QUICKLY.items())
# The compiler spends a sixth of its time in malloc. This reaches the workers, which start after it.
os.environ["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=4096:glibc.malloc.top_pad=16777216"
jax.config.update("jax_traceback_in_locations_limit", 0)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, worker_id):
    """Keeps the tests out of the user's own cache. Most of their time is compiling, so the workers share programs."""
    own = tmp_path_factory.getbasetemp()
    jn.enable_compilation_cache((own.parent if worker_id != "master" else own) / "programs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def blobs():
    """Three overlapping classes: 50 training rows, so that batches of 16 leave a partial one."""
    random = np.random.default_rng(0)
    y = np.arange(90) % 3
    x = random.normal(size=(90, 4)) + np.eye(4)[y] * 1.5
    return {"x": x[:50], "y": y[:50], "x_val": x[50:70], "y_val": y[50:70], "x_test": x[70:], "y_test": y[70:]}


@pytest.fixture(scope="session")
def data(blobs):
    return jn.data.from_arrays(**blobs)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("JAXNETS_DATA", ""))
    if not (folder / "mnist").is_dir():
        pytest.skip("JAXNETS_DATA does not hold mnist")
    return folder


@pytest.fixture(autouse=True)
def optimised(request, monkeypatch):
    """The engine's programs, and those of subprocesses, are compiled as for users in tests that are marked so."""
    if request.node.get_closest_marker("optimised"):
        usual = backend.compiler_options
        monkeypatch.setattr(backend, "compiler_options", lambda *args, **kinds: usual(*args, **kinds) | AS_FOR_USERS)
        monkeypatch.delenv("XLA_FLAGS")
    else:
        monkeypatch.setattr(workers, "run_once_options", dict)


def pytest_runtest_teardown():
    """JAX's caches hold millions of objects, which every full collection would walk again."""
    gc.collect(1)
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def one_device():
    """The engine spreads over all the devices that it sees. Only the tests of the mesh show it more than one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "devices", lambda: jax.devices()[:1])
        yield
