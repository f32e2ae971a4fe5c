"""Times whole commands from the shell, first with no compiled programs on disk and then repeated."""

import contextlib
import shutil
import tempfile

import numpy as np
import pandas as pd
from absl import app, flags

from benchmarks.isolation import Command, cores, in_processes

_SHORT = "train --epochs=20 --patience=0"
_IMAGES = "train --data=images.npz --epochs=2 --seeds=2"
_RULES = ("sgd", "adamw", "lm", "bayes", "newton", "cg", "lbfgs", "alternate", "sdlm")
# In `everyday`, later commands read the run that an earlier one stored in `kept`.
_COMMANDS = {
    "everyday": [
        "--help",
        "train",
        "train --seeds=100",
        "train --data=table.csv --target=kind --hidden=8,100 --folds=5 --out=kept",
        "predict kept --data=table.csv",
        "compare kept",
        "report kept",
        "train --resume --seeds=20 --out=copy",
    ],
    "models": [
        *(f"{_SHORT} --model={name}" for name in ("perceptron", "linear", "mlp", "rbf", "cnn")),
        f"{_SHORT} --data=xor --model=dag --edges=x0>h,x1>h,h>y,x0>y,x1>y",
        *(f"{_SHORT} --data=sequences.npz --model={name}" for name in ("tdnn", "rnn")),
        *(f"{_IMAGES} --model={name}" for name in ("lenet5", "lenet5 --rotate=10 --elastic=1.5", "alexnet")),
    ],
    "rules": [
        f"{_SHORT} --model=linear --optimizer=delta",
        *(f"{_SHORT} --data=table.csv --target=x0 --hidden=20 --activation=tanh --optimizer={name}" for name in _RULES),
    ],
}
_PARTS = flags.DEFINE_list("parts", ",".join(_COMMANDS), "What to measure.")
flags.register_validator("parts", lambda parts: set(parts) <= set(_COMMANDS), "Unknown part.")


def _write_data() -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((200, 10))
    kinds = np.where(x[:, 0] + x[:, 1] * x[:, 2] > 0, "a", "b")
    pd.DataFrame(x).add_prefix("x").assign(kind=kinds).to_csv("table.csv", index=False)
    labels = np.arange(500) % 10
    np.savez("sequences.npz", x=random.standard_normal((500, 30, 12), np.float32), y=labels)
    np.savez("images.npz", x=random.integers(0, 256, (500, 32, 32, 3), np.uint8), y=labels)


def _cost(command: str, cache: str) -> str:
    if "--out=" in command:
        shutil.rmtree(out := command.rpartition("--out=")[2], ignore_errors=True)
        if "--resume" in command:
            shutil.copytree("kept", out)
    with Command(*command.split(), cache=cache) as running:
        return running.wait()


def main(_: list[str]) -> None:
    print(f"{len(cores())} cores, {in_processes('benchmarks.scale:machine', [()])[0][0]}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _write_data()
        for command in (command for part in _PARTS.value for command in _COMMANDS[part]):
            cache = tempfile.mkdtemp(dir=folder)
            print(f"jaxnets {command}\n  first {_cost(command, cache)}; repeated {_cost(command, cache)}", flush=True)


if __name__ == "__main__":
    app.run(main)
