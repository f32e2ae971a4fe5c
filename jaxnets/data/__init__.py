"""Data sets: read, checked, split, and scaled from their training rows alone."""

from jaxnets.data.building import from_arrays
from jaxnets.data.catalogue import DATA_SETS
from jaxnets.data.dataset import Dataset
from jaxnets.data.image_files import list_images
from jaxnets.data.loading import load
from jaxnets.data.series import from_series
from jaxnets.data.streaming import Stream
from jaxnets.data.tabular.building import from_table
from jaxnets.data.tabular.files import read_table

__all__ = [
    "DATA_SETS",
    "Dataset",
    "Stream",
    "from_arrays",
    "from_series",
    "from_table",
    "list_images",
    "load",
    "read_table",
]
