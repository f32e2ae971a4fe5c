"""Images that stay on disk, and are decoded a block at a time by Grain's threads."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
from jaxtyping import Int, UInt8

from jaxnets.data import pixels
from jaxnets.data.pixels import ImageShape
from jaxnets.data.sources import Source
from jaxnets.data.splits import Rows
from jaxnets.kernels import backend

#: Images that would take more than this once decoded are streamed.
MEMORY_LIMIT_BYTES = 2 * 10**9
_BLOCKS_AHEAD = 2
# A task of one image would spend longer in the thread pool than a small image takes to decode.
_IMAGES_PER_TASK = 32

Images = UInt8[np.ndarray, "rows height width channels"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stream:
    """Stands in for an array of images: indexing it decodes the rows asked for, and nothing is kept."""

    source: Source
    #: For each row, its image's number in `source`.
    numbers: Int[np.ndarray, " examples"]
    image_shape: ImageShape

    dtype = np.dtype(np.uint8)
    ndim = 4

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.image_shape)

    @property
    def is_large(self) -> bool:
        return math.prod(self.shape) > MEMORY_LIMIT_BYTES

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Rows | slice | int) -> Images:
        (images,) = self.blocks([rows])
        return images

    def decoded_if_small(self) -> Images | Stream:
        return self if self.is_large else self[:]

    def subset(self, rows: Rows | slice) -> Stream:
        """Those rows, still undecoded."""
        return dataclasses.replace(self, numbers=self.numbers[rows])

    def blocks(self, row_blocks: Iterable[Rows | slice | int]) -> Generator[Images]:
        """The images of each block of rows, in order, while the next two are decoded. Close it to stop early."""
        started: collections.deque[tuple[Images, Any]] = collections.deque()

        def finish() -> Images:
            images, tasks = started.popleft()
            with contextlib.closing(tasks):
                collections.deque(tasks, maxlen=0)
            return images

        try:
            for rows in row_blocks:
                started.append(self._start(np.asarray(self.numbers[rows])))
                if len(started) > _BLOCKS_AHEAD:
                    yield finish()
            while started:
                yield finish()
        finally:
            for _, tasks in started:
                tasks.close()

    def __repr__(self) -> str:
        return f"<Stream of {len(self):,} images of {'x'.join(map(str, self.image_shape))}>"

    def _start(self, numbers: Int[np.ndarray, "*rows"]) -> tuple[Images, Any]:
        """An array, and the tasks that are filling it."""
        images = np.empty((*numbers.shape, *self.image_shape), np.uint8)
        slots, numbers = images.reshape(-1, *self.image_shape), numbers.reshape(-1)

        def fill(places: range) -> range:
            for place in places:
                slots[place] = pixels.decode(*self.source.read(numbers[place]), self.image_shape)
            return places

        return images, in_threads(fill, len(numbers), ahead=len(numbers))


def in_threads(task: Callable[[range], Any], count: int, *, ahead: int = 0) -> Any:
    """A started Grain iterator of `task` over short runs of `range(count)`, at least `ahead` items in advance."""
    import grain

    threads = backend.workers()
    length = max(1, min(_IMAGES_PER_TASK, count // threads))
    runs = grain.MapDataset.range(0, count, length).map(lambda start: task(range(start, min(start + length, count))))
    options = grain.ReadOptions(threads, prefetch_buffer_size=max(2 * threads, ahead // length + 1))
    results = iter(runs.to_iter_dataset(options))
    results.start_prefetch()
    return results
