"""CIFAR-10, from the publisher's binary archive: the Python one is a pickle."""

from pathlib import Path

import numpy as np

from jaxnets.data import published

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (3, 32, 32))])
_BATCHES = {"": [f"data_batch_{number}.bin" for number in range(1, 6)], "_test": ["test_batch.bin"]}


def cifar10(data_dir: Path) -> dict[str, np.ndarray]:
    path = data_dir / "cifar10" / "cifar-10-binary.tar.gz"
    files = published.untarred(path, published.exact_copy(URL, path, SHA256), ".bin", ".txt")
    classes, arrays = np.array(files["batches.meta.txt"].decode().split()), {}
    for suffix, names in _BATCHES.items():
        records = np.frombuffer(b"".join(files.pop(name) for name in names), _RECORD)
        arrays[f"x{suffix}"] = np.ascontiguousarray(records["planes"].transpose(0, 2, 3, 1))
        arrays[f"y{suffix}"] = classes[records["label"]]
    return arrays
