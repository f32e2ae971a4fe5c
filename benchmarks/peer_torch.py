"""PyTorch, on a GPU if there is one."""

import itertools
from typing import Any

import torch

from benchmarks.workloads import LR, MOMENTUM, Trainer, Workload

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _net(workload: Workload) -> Any:
    activation = {"sigmoid": torch.nn.Sigmoid, "tanh": torch.nn.Tanh}[workload.activation]
    layers = [
        layer for shape in itertools.pairwise(workload.sizes) for layer in (torch.nn.Linear(*shape), activation())
    ]
    return torch.nn.Sequential(*layers[:-1]).to(_DEVICE)


def _trainer(workload: Workload, members: tuple[int, ...], parameters: Any, loss: Any) -> Trainer:
    x, y = (torch.from_numpy(array).to(_DEVICE) for array in workload.data())
    optimizer = torch.optim.SGD(parameters, LR, MOMENTUM, fused=True)

    def batches() -> Any:
        if workload.batch == workload.examples:
            return [(x.expand(*members, *x.shape), y.expand(*members, *y.shape))]
        order = torch.rand(*members, workload.examples, device=_DEVICE).argsort()
        return ((x[rows], y[rows]) for rows in order.split(workload.batch, dim=-1))

    def train(epochs: int) -> int:
        for _ in range(epochs):
            for batch in batches():
                optimizer.zero_grad()
                value = loss(*batch)
                value.backward()
                optimizer.step()
        value.item()  # Waits for a GPU.
        return epochs * workload.examples * (members[0] if members else 1)

    return train


def loop(workload: Workload) -> Trainer:
    """One member at a time."""
    net = _net(workload)
    return _trainer(workload, (), net.parameters(), lambda x, y: torch.nn.functional.cross_entropy(net(x), y))


def stacked(workload: Workload) -> Trainer:
    """`torch.func` over stacked models."""
    nets = [_net(workload) for _ in range(workload.members)]
    parameters, _ = torch.func.stack_module_state(nets)
    forward = torch.vmap(lambda own, x: torch.func.functional_call(nets[0], own, (x,)))

    def loss(x: Any, y: Any) -> Any:
        logits = forward(parameters, x).transpose(1, 2)
        return torch.nn.functional.cross_entropy(logits, y, reduction="sum") / workload.batch

    return _trainer(workload, (workload.members,), parameters.values(), loss)
