"""PyTorch, eager or under `torch.compile`. On a GPU, a whole epoch is one CUDA graph."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.workloads import IMAGES, LR, MOMENTUM, Trainer, Workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# True float32, as for the others.
torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True


def feedforward(workload: Workload) -> Any:
    activation = {"sigmoid": torch.nn.Sigmoid, "tanh": torch.nn.Tanh}[workload.activation]
    layers = [
        layer for shape in itertools.pairwise(workload.sizes) for layer in (torch.nn.Linear(*shape), activation())
    ]
    return torch.nn.Sequential(*layers[:-1]).to(DEVICE)


class _Elman(torch.nn.Module):
    """`torch.nn.RNN` has no rule for `vmap`, so stacked models unroll its weights by hand."""

    def __init__(self, workload: Workload, *, unrolled: bool) -> None:
        super().__init__()
        inputs, units, outputs = workload.sizes
        self.cell, self.head = torch.nn.RNN(inputs, units, batch_first=True), torch.nn.Linear(units, outputs)
        self.cell.bias_hh_l0.requires_grad_(False)
        self.unrolled = unrolled

    def forward(self, x: Any) -> Any:
        if not self.unrolled:
            return self.head(self.cell(x)[1][0])
        first, *later = torch.nn.functional.linear(x, self.cell.weight_ih_l0, self.cell.bias_ih_l0).unbind(1)
        state = first.tanh()
        for drive in later:
            state = (drive + state @ self.cell.weight_hh_l0.T).tanh()
        return self.head(state)


def _convolutional(workload: Workload) -> list[Any]:
    """LeNet is spared its connection table and trained subsampling, which would only slow it."""
    nn, (*maps, outputs) = torch.nn, workload.sizes
    if workload.kind == "lenet":
        steps = [nn.Conv2d(1, 6, 5), nn.AvgPool2d(2), nn.Conv2d(6, 16, 5), nn.AvgPool2d(2)]
        steps += [nn.Sequential(nn.Flatten(), nn.Linear(400, 120)), nn.Linear(120, 84)]
        return [*(layer for step in steps for layer in (step, nn.Tanh())), nn.Linear(84, outputs)]
    if workload.kind == "cnn":
        units = [
            (nn.Conv2d(*pair, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()) for pair in itertools.pairwise([3, *maps])
        ]
        return [*itertools.chain(*units), nn.Flatten(), nn.Linear(maps[-1] * (32 >> len(maps)) ** 2, outputs)]
    fire, pool, normalise = nn.ReLU(), nn.MaxPool2d(3, 2), nn.LocalResponseNorm(5, 5e-4, k=2)
    return [
        *(nn.Conv2d(3, 96, 11, 4), fire, normalise, pool, nn.Conv2d(96, 256, 5, 1, 2, groups=2), fire, normalise, pool),
        *(nn.Conv2d(256, 384, 3, 1, 1), fire, nn.Conv2d(384, 384, 3, 1, 1, groups=2), fire),
        *(nn.Conv2d(384, 256, 3, 1, 1, groups=2), fire, pool, nn.Flatten(), nn.Linear(9216, 4096), fire, nn.Dropout()),
        *(nn.Linear(4096, 4096), fire, nn.Dropout(), nn.Linear(4096, outputs)),
    ]


class _ChannelsFirst(torch.nn.Module):
    """A view, which leaves the channels last in memory, where oneDNN is fastest."""

    def forward(self, x: Any) -> Any:
        return x.movedim(-1, 1)


def _net(workload: Workload, *, stacks: bool) -> Any:
    if workload.kind in IMAGES:
        net = torch.nn.Sequential(_ChannelsFirst(), *_convolutional(workload)).to(DEVICE)
        return net if stacks else net.to(memory_format=torch.channels_last)
    return _Elman(workload, unrolled=stacks).to(DEVICE) if workload.kind == "rnn" else feedforward(workload)


def _loss(forward: Any, x: Any, y: Any, slopes: Any = None) -> Any:
    """Summed over the examples, and over any members."""
    if slopes is None:
        return torch.nn.functional.cross_entropy(forward(x).flatten(0, -2), y.flatten(), reduction="sum")
    outputs = forward(x.requires_grad_())
    found = [torch.autograd.grad(output.sum(), x, create_graph=True)[0] for output in outputs.unbind(-1)]
    return ((outputs - y).square().sum() + (torch.stack(found, -2) - slopes).square().sum()) / 2


def _eager_step(parameters: Any, forward: Any, workload: Workload) -> Callable[..., None]:
    if workload.optimizer == "adam":
        optimizer = torch.optim.Adam(parameters, LR, fused=True, capturable=DEVICE == "cuda")
    else:
        optimizer = torch.optim.SGD(parameters, LR, MOMENTUM, fused=True)

    def step(*batch: Any) -> None:
        optimizer.zero_grad()
        (_loss(forward, *batch) / workload.batch).backward()
        optimizer.step()

    return step


def _functional_step(net: Any, parameters: dict[str, Any], workload: Workload, *, stacks: bool) -> Callable[..., None]:
    """With no `backward` in it, the whole step compiles as one graph."""
    parameters = {name: parameter.detach() for name, parameter in parameters.items()}
    velocities, squares = ({name: torch.zeros_like(one) for name, one in parameters.items()} for _ in range(2))
    count = torch.zeros((), device=DEVICE)

    def loss(own: dict[str, Any], x: Any, y: Any) -> Any:
        return _loss(lambda x: torch.func.functional_call(net, own, (x,)), x, y) / workload.batch

    gradients = torch.vmap(torch.func.grad(loss)) if stacks else torch.func.grad(loss)

    def step(*batch: Any) -> None:
        if workload.optimizer == "adam":
            count.add_(1)
        for name, gradient in gradients(parameters, *batch).items():
            if workload.optimizer == "adam":
                mean = velocities[name].lerp_(gradient, 0.1) / (1 - 0.9**count)
                change = mean / ((squares[name].lerp_(gradient.square(), 0.001) / (1 - 0.999**count)).sqrt() + 1e-8)
            else:
                change = velocities[name].mul_(MOMENTUM).add_(gradient)
            parameters[name].sub_(change, alpha=LR)

    return step


def _trainer(workload: Workload, members: tuple[int, ...], step: Callable[..., None], compiled: bool) -> Trainer:
    arrays = [*workload.data(), *([workload.slopes()] if workload.kind == "slopes" else [])]
    tensors = [torch.from_numpy(array).to(DEVICE) for array in arrays]

    def step_on(rows: Any) -> None:
        step(*(tensor.expand(*members, *tensor.shape) if rows is None else tensor[rows] for tensor in tensors))

    # It refuses to compile one function for more than eight shapes.
    torch.compiler.reset()
    take_step = torch.compile(step_on, fullgraph=True, dynamic=False) if compiled else step_on

    def epoch() -> None:
        if workload.batch == workload.examples:
            take_step(None)
            return
        order = torch.rand(*members, workload.examples, device=DEVICE).argsort()
        for rows in order.split(workload.batch, dim=-1):
            take_step(rows)

    run_epoch = _as_cuda_graph(epoch) if DEVICE == "cuda" else epoch

    def train(epochs: int) -> int:
        for _ in range(epochs):
            run_epoch()
        torch.get_device_module(DEVICE).synchronize()
        return epochs * workload.examples * math.prod(members)

    return train


def _as_cuda_graph(work: Callable[[], None]) -> Callable[[], None]:
    """It must first have run on a side stream, so that compiling and allocating are over."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
        work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    # The graph holds only addresses, so `work` has to keep the tensors alive.
    return lambda _=work: graph.replay()  # type: ignore[misc]


def loop(workload: Workload, compiled: bool = False) -> Trainer:
    """One member at a time."""
    net = _net(workload, stacks=False)
    if compiled:
        step = _functional_step(net, dict(net.named_parameters()), workload, stacks=False)
    else:
        step = _eager_step(net.parameters(), net, workload)
    return _trainer(workload, (), step, compiled)


def stacked(workload: Workload, compiled: bool = False) -> Trainer:
    """`torch.func` over stacked models."""
    net = _net(workload, stacks=True)
    parameters = {
        name: (
            torch.randn(workload.members, *one.shape, device=DEVICE) * one.detach().std(correction=0)
        ).requires_grad_(one.requires_grad)
        for name, one in net.named_parameters()
    }
    if compiled:
        step = _functional_step(net, parameters, workload, stacks=True)
    else:
        forward = torch.vmap(lambda own, x: torch.func.functional_call(net, own, (x,)), randomness="different")
        step = _eager_step(parameters.values(), lambda x: forward(parameters, x), workload)
    return _trainer(workload, (workload.members,), step, compiled)
