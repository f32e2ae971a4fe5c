"""MNIST and Fashion-MNIST: four IDX files, found in the data folder or downloaded into it."""

import dataclasses
import gzip
import hashlib
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxnets.core.errors import SetupError
from jaxnets.data import published

_FILES = {
    "x": "train-images-idx3-ubyte.gz",
    "y": "train-labels-idx1-ubyte.gz",
    "x_test": "t10k-images-idx3-ubyte.gz",
    "y_test": "t10k-labels-idx1-ubyte.gz",
}


class Hashes(NamedTuple):
    """SHA-256 of the publisher's file, and of its unzipped content, which re-zipped copies share."""

    download: str
    content: str


@dataclasses.dataclass(frozen=True)
class IdxSet:
    name: str
    url: str
    #: In the order of `_FILES`.
    hashes: tuple[Hashes, ...]

    def __call__(self, data_dir: Path) -> dict[str, np.ndarray]:
        return {
            role: self._read(data_dir / self.name / file, hashes)
            for (role, file), hashes in zip(_FILES.items(), self.hashes, strict=True)
        }

    def _read(self, path: Path, hashes: Hashes) -> np.ndarray:
        published.fetched(self.url + path.name, path, hashes.download)
        try:
            content = gzip.decompress(path.read_bytes())
        except (OSError, EOFError, zlib.error) as error:
            raise SetupError(f"{path} cannot be read ({error}); delete it to download it afresh") from None
        # The two sets use the same file names, so a mix-up would otherwise pass unnoticed.
        if hashlib.sha256(content).hexdigest() != hashes.content:
            raise SetupError(f"{path} fails the checksum of {self.name}; delete it to download it afresh")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        array = np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
        return array[..., None] if array.ndim == 3 else array


MNIST = IdxSet(
    "mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    (
        Hashes(
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        ),
        Hashes(
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        ),
        Hashes(
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        ),
        Hashes(
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
)


FASHION_MNIST = IdxSet(
    "fashion_mnist",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    (
        Hashes(
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        ),
        Hashes(
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        ),
        Hashes(
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        ),
        Hashes(
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ),
)
