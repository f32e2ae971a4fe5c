import sys
from pathlib import Path

import pooch
import pytest
import tensorflow_datasets as tfds
from guard_samples import PICTURE, Y
from PIL import Image
from test_tfds import prepare

import jaxnets as jn


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """An empty working directory, with a module that shows whether it was imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jn, "enable_compilation_cache", lambda: None, raising=False)
    monkeypatch.setattr(jn, "join_cluster", lambda **_: None, raising=False)
    monkeypatch.setattr(pooch, "retrieve", None)
    Path("planted.py").write_text("")
    yield
    assert not sys.modules.pop("planted", None)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    features = {"x": tfds.features.Image(), "y": tfds.features.ClassLabel(names=["p", "q", "r"])}
    prepare(folder, "own", features, {"train": ([Image.fromarray(PICTURE)] * 12, Y[:12])})
    return folder
