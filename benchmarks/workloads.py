"""What is trained. But for "lm", it is in float32, in a fresh order for each member and epoch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

LR, MOMENTUM = 0.001, 0.9
#: The kinds that are convolutional, and their images. Of their `sizes`, only the last counts, and for "cnn" the maps.
IMAGES = {"lenet": (32, 32, 1), "cnn": (32, 32, 3), "alexnet": (227, 227, 3)}

#: Trains for so many epochs, waits for the result, and returns the examples seen by all its members.
Trainer = Callable[[int], int]


class Workload(NamedTuple):
    sizes: tuple[int, ...]
    examples: int
    batch: int
    members: int
    activation: str
    #: "mlp", "rnn" and the `IMAGES` kinds classify; "slopes" and "lm" fit a smooth function by squared error.
    kind: str = "mlp"
    steps: int = 0
    #: With momentum, or else "adam".
    optimizer: str = "sgd"
    #: For jaxnets alone: the options of `distortion`, as pairs.
    distortion: tuple[tuple[str, Any], ...] = ()

    def with_members(self, size: str) -> Workload:
        """`size` is a number, or a multiple of the present one, as "32x"."""
        return self._replace(members=int(size.removesuffix("x")) * (self.members if size.endswith("x") else 1))

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        shape = IMAGES.get(self.kind) or (*[self.steps] * (self.kind == "rnn"), self.sizes[0])
        x = random.standard_normal((self.examples, *shape), np.float32)
        if self.kind not in ("slopes", "lm"):
            return x, random.permutation(np.arange(self.examples) % self.sizes[-1])
        noise = 0.05 * random.standard_normal((self.examples, self.sizes[-1]), np.float32)
        return x, np.sin(x @ self._waves()) + noise

    def slopes(self) -> np.ndarray:
        """(examples, outputs, inputs)."""
        return np.cos(self.data()[0] @ self._waves())[:, :, None] * self._waves().T

    def _waves(self) -> np.ndarray:
        return (
            np.random.default_rng(1).standard_normal((self.sizes[0], self.sizes[-1]), np.float32)
            * 2
            / self.sizes[0] ** 0.5
        )

    def __str__(self) -> str:
        net = "-".join(map(str, self.sizes)) + f" over {self.steps} steps" * (self.kind == "rnn")
        net = f"{self.kind} on {'x'.join(map(str, IMAGES[self.kind]))}" if self.kind in IMAGES else net
        net += f" with {'-'.join(map(str, self.sizes[:-1]))} maps" * (self.kind == "cnn")
        net += ", Adam" * (self.optimizer == "adam")
        return f"{net}, {self.examples} examples, batch {self.batch}, {self.members} members"


WORKLOADS = {
    "tiny": Workload((8, 3, 8), 8, 8, 1024, "sigmoid"),
    "online": Workload((960, 3, 4), 256, 1, 64, "sigmoid"),
    "table": Workload((64, 32, 10), 1280, 32, 128, "tanh"),
    "wide": Workload((784, 300, 10), 8192, 64, 8, "tanh"),
    "lm": Workload((8, 20, 1), 512, 512, 16, "tanh", "lm"),
    "rnn": Workload((12, 64, 9), 256, 32, 32, "tanh", "rnn", 29),
    "slopes": Workload((8, 32, 1), 1024, 32, 32, "tanh", "slopes"),
    "lenet": Workload((10,), 4096, 64, 8, "tanh", "lenet"),
    "one_lenet": Workload((10,), 4096, 64, 1, "tanh", "lenet"),
    "cnn": Workload((32, 64, 64, 10), 512, 64, 4, "relu", "cnn"),
    "alexnet": Workload((1000,), 32, 32, 1, "relu", "alexnet"),
}

# A draw's members are cut down to so many forward multiply-adds, or images, in an epoch, so that every peer fits in
# memory and is timed in seconds.
_MOST_WORK, _MOST_IMAGES = 2e9, 2048


def random_workload(random: np.random.Generator) -> Workload:
    """Log-uniform: 2-1,000 inputs, 1-3 hidden layers of 2-512, batches of 1-256, and 1-5,000 members.

    Half use Adam. One in ten is recurrent, with one layer, and one in ten convolutional, with 2-64 maps a layer.
    """

    def draw(low: int, high: int) -> int:
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    kind, optimizer = str(random.choice(["mlp", "rnn", "cnn"], p=[0.8, 0.1, 0.1])), str(random.choice(["sgd", "adam"]))
    hidden = [draw(2, 64 if kind == "cnn" else 512) for _ in range(1 if kind == "rnn" else random.integers(1, 4))]
    sizes = (*[draw(2, 1000)] * (kind != "cnn"), *hidden, draw(3, 10))
    batch, steps = draw(1, 256), draw(2, 32) * (kind == "rnn")
    examples, weights = batch * max(8, 128 // batch), np.dot(sizes[:-1], sizes[1:]) + hidden[0] ** 2 * (kind == "rnn")
    most = _MOST_IMAGES / examples if kind == "cnn" else _MOST_WORK / (examples * max(1, steps) * weights)
    members, activation = max(1, min(draw(1, 5000), int(most))), "relu" if kind == "cnn" else "tanh"
    return Workload(sizes, examples, batch, members, activation, kind, steps, optimizer)
