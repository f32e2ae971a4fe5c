"""Data sets: read, checked, split, and scaled from their training rows alone."""

from jaxnets.data.catalogue import DATA_SETS, load
from jaxnets.data.dataset import Dataset, from_arrays

__all__ = ["DATA_SETS", "Dataset", "from_arrays", "load"]
