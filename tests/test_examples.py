"""What the docs and the benchmark tell users to run."""

import importlib.util
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import jaxnets as jn
from benchmarks import contenders, stopwatch, workloads

ROOT = Path(__file__).parent.parent
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize(
    "page", [pytest.param(PAGES[0], marks=pytest.mark.optimised), *PAGES[1:]], ids=lambda page: page.name
)
@pytest.mark.slow
def test_the_docs_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec("\n".join(PYTHON_BLOCK.findall(page.read_text("utf-8"))), names)
    assert isinstance(names["run"], jn.Run)
    assert not names["run"].summary()["failed"].any()


def test_the_api_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "reference.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "run python docs/reference.py"


def test_ci_runs_the_readmes_test_command():
    (command,) = (line for line in (ROOT / "README.md").read_text("utf-8").splitlines() if line.endswith("bin/pytest"))
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()


def small(kind):
    return workloads.Workload((4, 3, 3), 12, 12 if kind == "lm" else 4, 3, "tanh", kind, steps=2)


# Importing the Optimistix peer turns on float64 for the whole process.
LIBRARIES = [name for name in contenders.LIBRARIES if name != "optimistix" and importlib.util.find_spec(name)]


@pytest.mark.parametrize(
    ("contender", "kind"),
    [
        *((contenders.OURS, kind) for kind in ("mlp", "lm", "rnn", "slopes")),
        *(
            (peer, kind)
            for kind in ("mlp", "lm", "rnn", "slopes", "lenet", "cnn")
            for peer in contenders.peers(small(kind), LIBRARIES, on_cpu=True, compiled=False, split=False)
            if peer.role == "peer"
        ),
    ],
    ids=lambda value: getattr(value, "name", value),
)
@pytest.mark.slow
def test_contenders_count_the_examples_that_they_train_on(contender, kind):
    assert pkgutil.resolve_name(contender.trainer)(small(kind))(2) == 2 * 12 * (1 if contender.per_core else 3)


def test_the_stopwatch_leaves_out_set_up_and_compiling(monkeypatch):
    now, compiled = [0.0], set()

    def train(epochs):
        now[0] += 0.3 + epochs * 0.01 + 5 * (epochs not in compiled)
        compiled.add(epochs)
        return 40 * epochs

    monkeypatch.setattr(stopwatch.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(stopwatch.pkgutil, "resolve_name", lambda _: lambda _: train)
    assert stopwatch.prepare(contenders.OURS, small("mlp")) == pytest.approx(5.31)
    assert stopwatch.rate(contenders.OURS, 1.0) == pytest.approx(4000)


def test_random_workloads_cover_the_stated_ranges():
    random = np.random.default_rng(0)
    drawn = [workloads.random_workload(random) for _ in range(500)]
    assert {len(one.sizes) - 1 - (one.kind != "cnn") for one in drawn} == {1, 2, 3}
    assert len({(one.kind, one.optimizer) for one in drawn}) == 6
    assert min(one.members for one in drawn) == min(one.batch for one in drawn) == 1
    assert 3000 < max(one.members for one in drawn) <= 5000
    assert all(one.examples % one.batch == 0 for one in drawn)
