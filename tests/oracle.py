"""Backpropagation by hand in NumPy, from the textbook's delta rule. It shares no code with jaxnets."""

import numpy as np
from scipy.special import expit, softmax


def layers_of(ensemble, member=0):
    params = ensemble.params
    return [
        (params[f"layer{depth}"]["weight"][member].copy(), params[f"layer{depth}"]["bias"][member].copy())
        for depth in range(len(params))
    ]


def flat(layers):
    return np.concatenate([array.ravel() for layer in layers for array in layer])


def forward(layers, x, output):
    signals = [x]
    for weight, bias in layers[:-1]:
        signals.append(expit(signals[-1] @ weight.T + bias))
    net = signals[-1] @ layers[-1][0].T + layers[-1][1]
    return [*signals, {"sigmoid": expit(net), "linear": net, "softmax": softmax(net, axis=1)}[output]]


def gradient(layers, x, targets, output, loss):
    """Of the summed loss, for sigmoid hidden units."""
    *signals, y = forward(layers, x, output)
    delta = y * (1 - y) * (targets - y) if (output, loss) == ("sigmoid", "squared") else targets - y
    gradients = []
    for (weight, _), signal in zip(layers[::-1], signals[::-1], strict=True):
        gradients.insert(0, (-delta.T @ signal, -delta.sum(0)))
        delta = signal * (1 - signal) * (delta @ weight)
    return gradients


def descend(layers, x, targets, *, update, epochs, batch, output="softmax", loss="cross_entropy", mean=True):
    """Batches in fixed order. `update(w, g, is_weight, step)` gives the change to the flat parameters."""
    is_weight = flat([(np.ones_like(weight), np.zeros_like(bias)) for weight, bias in layers])
    starts = [start for _ in range(epochs) for start in range(0, len(x), batch)]
    for step, start in enumerate(starts):
        rows = slice(start, start + batch)
        slope = flat(gradient(layers, x[rows], targets[rows], output, loss)) / (len(x[rows]) if mean else 1)
        values = iter(flat(layers) + update(flat(layers), slope, is_weight, step))
        layers = [
            tuple(np.fromiter(values, float, array.size).reshape(array.shape) for array in layer) for layer in layers
        ]
    return layers
