"""The named data sets, and where they are kept."""

import functools
import importlib.metadata
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from jaxnets.data import cifar, faces, formants, idx, recordings, road, sonar, speech, toys


class Entry(NamedTuple):
    description: str
    #: From the data folder to the arrays that `from_arrays` takes.
    read: Callable[[Path], dict[str, np.ndarray]]
    #: A toy is a complete table: nothing is held out or scaled unless the user asks.
    is_toy: bool = False
    #: For a time series, the usual window.
    window: int | None = None


def _digits(data_dir: Path) -> dict[str, np.ndarray]:
    # The file behind `load_digits`, read directly: importing scikit-learn takes longer than the default job trains.
    file = importlib.metadata.distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(file), delimiter=",")
    return {"x": table[:, :-1].reshape(-1, 8, 8, 1), "y": table[:, -1].astype(int)}


def _boolean(description: str, bits: int, is_true: Callable[[np.ndarray], np.ndarray]) -> Entry:
    return Entry(description, lambda _: toys.truth_table(bits, is_true), is_toy=True)


#: What `--data` chooses from.
DATA_SETS: dict[str, Entry] = {
    "digits": Entry("1,797 8x8 digits bundled with scikit-learn (Alpaydin and Kaynak)", _digits),
    "mnist": Entry("70,000 28x28 digits (LeCun, Cortes and Burges); downloads 12 MB", idx.MNIST),
    "fashion_mnist": Entry("70,000 28x28 garments (Xiao, Rasul and Vollgraf); downloads 31 MB", idx.FASHION_MNIST),
    "cifar10": Entry("60,000 32x32 colour photographs of ten kinds (Krizhevsky); downloads 170 MB", cifar.cifar10),
    "cmu_faces": Entry(
        "624 30x32 faces, to tell which way each looks (Mitchell); downloaded once",
        functools.partial(faces.cmu_faces, target="pose"),
    ),
    "cmu_faces_identity": Entry(
        "The same faces, to tell which of 20 people each is", functools.partial(faces.cmu_faces, target="person")
    ),
    "cmu_faces_straight": Entry(
        "The 156 of them that look straight ahead, to tell who each is",
        functools.partial(faces.cmu_faces, target="person", lists="straighteven"),
    ),
    "donkey_road": Entry(
        "1,000 120x160 frames from a model car, to steer by (Donkeycar); downloads 4 MB", road.donkey_road
    ),
    "sonar": Entry("208 sonar returns, of mines and rocks (Gorman and Sejnowski); downloaded once", sonar.sonar),
    "peterson_barney": Entry(
        "Formants of 1,520 vowels by 76 speakers (Peterson and Barney); downloaded once", formants.peterson_barney
    ),
    "fsdd": Entry("3,000 spoken digits as spectra (Jackson and contributors); downloaded once", speech.fsdd),
    "japanese_vowels": Entry(
        "640 utterances by nine speakers, to tell apart (Kudo, Toyama and Shimbo); downloads 1 MB",
        recordings.japanese_vowels,
    ),
    "sunspots": Entry(
        "Yearly sunspots, 1700-1988 (SILSO), to forecast; downloads 4 kB", recordings.sunspots, window=12
    ),
    "eu_stocks": Entry(
        "1,860 days of four stock indices (Erste Bank), to forecast; downloads 60 kB", recordings.eu_stocks, window=20
    ),
    "and": _boolean("True when both of two bits are set", 2, lambda ones: ones == 2),
    "or": _boolean("True when either of two bits is set", 2, lambda ones: ones > 0),
    "nand": _boolean("False when both of two bits are set", 2, lambda ones: ones < 2),
    "nor": _boolean("False when either of two bits is set", 2, lambda ones: ones == 0),
    "xor": _boolean("True when two bits differ", 2, lambda ones: ones == 1),
    "xnor": _boolean("True when two bits agree", 2, lambda ones: ones != 1),
    "majority3": _boolean("True when most of three bits are set", 3, lambda ones: ones > 1),
    **{
        f"parity{bits}": _boolean(f"True when an odd number of {bits} bits are set", bits, lambda ones: ones % 2)
        for bits in (3, 4, 8)
    },
    "encoder": Entry("Eight one-hot patterns, for the 8-3-8 encoder", lambda _: toys.encoder(8), is_toy=True),
}


def data_folder(data_dir: str | os.PathLike[str] | None) -> Path:
    """Where named sets are kept."""
    folder = Path(data_dir or os.environ.get("JAXNETS_DATA") or platformdirs.user_cache_path("jaxnets") / "data")
    return folder.expanduser()
