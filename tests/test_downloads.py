"""Named sets, from a folder and from a server on this machine."""

import dataclasses
import functools
import gzip
import hashlib
import http.server
import importlib.metadata
import io
import subprocess
import sys
import tarfile
import threading
import zipfile

import numpy as np
import pytest

import jaxnets as jn
from jaxnets.data import catalogue, cifar, faces, idx

FILES = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
IMAGES, LABELS = np.random.default_rng(0).integers(0, 256, (30, 5, 4), np.uint8), np.arange(30, dtype=np.uint8) % 3


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a small IDX set, and stands in for MNIST's publisher."""
    published, hashes = tmp_path / "published", []
    published.mkdir()
    for file, array in zip(FILES, (IMAGES[:20], LABELS[:20], IMAGES[20:], LABELS[20:]), strict=True):
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        (published / file).write_bytes(zipped := gzip.compress(content))
        hashes.append(idx.Hashes(hashlib.sha256(zipped).hexdigest(), hashlib.sha256(content).hexdigest()))
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=published)) as running:
        running.requests, running.folder = [], published
        local = dataclasses.replace(idx.MNIST, url=f"http://127.0.0.1:{running.server_port}/", hashes=tuple(hashes))
        monkeypatch.setitem(catalogue.DATA_SETS, "mnist", catalogue.Entry("", local))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("JAXNETS_DATA", str(tmp_path / "data"))
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def test_a_set_downloads_once_with_a_progress_bar(server, tmp_path, capsys):
    x, y = jn.data.load("mnist").split("test")
    np.testing.assert_equal((x[..., 0], y), (IMAGES[20:], LABELS[20:]))
    assert "100%" in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "data" / "mnist").iterdir()) == sorted(FILES)
    jn.data.load("mnist", data_dir=tmp_path / "data")
    assert len(server.requests) == 4
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize("message", ["failed its checksum", "could not download"])
def test_a_bad_download_leaves_nothing(server, tmp_path, message):
    file = server.folder / FILES[0]
    file.write_bytes(file.read_bytes()[:-9]) if "checksum" in message else file.unlink()
    with pytest.raises(jn.SetupError, match=message):
        jn.data.load("mnist")
    assert not list((tmp_path / "data" / "mnist").iterdir())


def test_a_broken_download_keeps_the_whole_files_and_goes_on_later(server, tmp_path, monkeypatch):
    def send_half_of_the_third(self, source, out):
        content = source.read()
        out.write(content[: len(content) // 2] if len(server.requests) == 3 else content)

    monkeypatch.setattr(Quiet, "copyfile", send_half_of_the_third)
    with pytest.raises(jn.SetupError, match="try again"):
        jn.data.load("mnist")
    folder = tmp_path / "data" / "mnist"
    assert sorted(path.name for path in folder.iterdir()) == FILES[:2]
    np.testing.assert_equal(jn.data.load("mnist").split("test")[1], LABELS[20:])
    assert server.requests == [f"/{file}" for file in (*FILES[:3], *FILES[2:])]


def test_local_files_may_be_rezipped_but_not_changed(server, tmp_path):
    fingerprint, file = jn.data.load("mnist").fingerprint, tmp_path / "data" / "mnist" / FILES[1]
    content = gzip.decompress(file.read_bytes())
    file.write_bytes(gzip.compress(content, 1, mtime=1))
    assert jn.data.load("mnist").fingerprint == fingerprint
    for damaged, message in ((gzip.compress(content[:-1] + b"\0"), "fails the checksum"), (b"junk", "cannot be read")):
        file.write_bytes(damaged)
        with pytest.raises(jn.SetupError, match=message):
            jn.data.load("mnist")
        assert file.read_bytes() == damaged


@pytest.mark.parametrize("source", [idx.MNIST, idx.FASHION_MNIST], ids=lambda source: source.name)
def test_addresses_and_hashes_are_those_that_tfds_publishes(source):
    listing = importlib.metadata.distribution("tensorflow-datasets").locate_file(
        f"tensorflow_datasets/url_checksums/{source.name}.txt"
    )
    published = {(line.split()[0], line.split()[2]) for line in listing.read_text().splitlines()}
    assert {(source.url + file, one.download) for file, one in zip(FILES, source.hashes, strict=True)} == published


def tar_of(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def test_cifar10_is_read_from_the_binary_archive(server, tmp_path, monkeypatch):
    listing = importlib.metadata.distribution("tensorflow-datasets").locate_file(
        "tensorflow_datasets/url_checksums/cifar10.txt"
    )
    assert listing.read_text().split()[:3:2] == [cifar.URL, cifar.SHA256]
    images = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)
    records = [bytes([row % 2]) + b"".join(x[..., c].tobytes() for c in range(3)) for row, x in enumerate(images)]
    names = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
    files = {name: b"".join(records[2 * place : 2 * place + 2]) for place, name in enumerate(names)}
    files["batches.meta.txt"] = b"ship\nfrog\n\n"
    archive = tar_of({f"cifar-10-batches-bin/{name}": content for name, content in files.items()})
    (server.folder / "cifar").write_bytes(archive)
    monkeypatch.setattr(cifar, "URL", f"http://127.0.0.1:{server.server_port}/cifar")
    monkeypatch.setattr(cifar, "SHA256", hashlib.sha256(archive).hexdigest())
    data = jn.data.load("cifar10")
    np.testing.assert_equal((data.x, data.split("test")), (images, (images[10:], ["ship", "frog"])))
    (file,) = (tmp_path / "data" / "cifar10").iterdir()
    file.write_bytes(archive[:-1])
    with pytest.raises(jn.SetupError, match="fails its checksum"):
        jn.data.load("cifar10")


def test_the_faces_download_as_a_zip_and_three_lists(server, tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (6, 30, 32), np.uint8)
    names = [f"{person}_{pose}_sad_open_4.pgm" for person in ("al", "bo", "cy") for pose in ("left", "up")]
    files = {f"faces_4/{name}": b"P5 32 30 255\n" + image.tobytes() for name, image in zip(names, images, strict=True)}
    with zipfile.ZipFile(server.folder / "zip", "w") as archive:
        archive.writestr("faces_4.tar.gz", tar_of(files))
    hashed = {"faces_4.tar.gz": b"".join(files.values())}
    for split, listed in {"train": names[:2], "test1": names[2:4], "test2": names[4:]}.items():
        (server.folder / f"all_{split}.list").write_text("".join(f"/any/where/{name}\n" for name in listed[::-1]))
        hashed[f"all_{split}.list"] = " ".join(listed).encode()
    monkeypatch.setattr(
        faces, "CONTENT_SHA256", {name: hashlib.sha256(one).hexdigest() for name, one in hashed.items()}
    )
    monkeypatch.setattr(faces, "LISTS_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(faces, "ZIP_URL", faces.LISTS_URL + "zip")
    monkeypatch.setattr(faces, "ZIP_SHA256", hashlib.sha256((server.folder / "zip").read_bytes()).hexdigest())
    np.testing.assert_equal(jn.data.load("cmu_faces").split("val"), (images[2:4, ..., None], ["left", "up"]))
    for name, message in (("faces_4.tar.gz", "cannot be read"), ("all_train.list", "fails its checksum")):
        (tmp_path / "data" / "cmu_faces" / name).write_text("junk")
        with pytest.raises(jn.SetupError, match=f"{name} {message}"):
            jn.data.load("cmu_faces")
    assert len(server.requests) == 4


@pytest.mark.parametrize(("name", "classes"), [("cmu_faces", 4), ("cmu_faces_identity", 20)])
def test_the_real_faces(real_data, name, classes):
    data = jn.data.load(name, data_dir=real_data)
    assert repr(data) == f"{name}: 30x32x1 inputs, {classes} classes; 277 train, 139 val, 208 test"
    assert data.split("train")[1][0] in ("left", "an2i")


def test_the_real_mnist(real_data):
    data = jn.data.load("mnist", data_dir=real_data)
    assert repr(data) == "mnist: 28x28x1 inputs, 10 classes; 54,000 train, 6,000 val, 10,000 test"
    assert data.x.dtype == np.uint8
    assert data.split("test")[1][:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.optimised
@pytest.mark.slow
def test_the_mnist_config_is_under_two_percent(real_data, tmp_path, pytestconfig):
    config = pytestconfig.rootpath / "configs" / "mnist_mlp.flags"
    flags = [f"--flagfile={config}", f"--data_dir={real_data}", f"--out={tmp_path}", "--seeds=2"]
    subprocess.run([sys.executable, "-m", "jaxnets", "train", *flags], check=True, capture_output=True)
    assert jn.load(tmp_path).summary()["test_error"][0] < 0.02
