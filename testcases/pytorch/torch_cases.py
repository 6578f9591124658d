"""Short ways to write a PyTorch case's inputs and weights."""

import ch2o

import numpy as np
import torch
from torch import nn

BOS, EOS = 1, 2


def generate(subject, calls, **options):
    """Write the case of a function, or of a module class with random weights.

    `calls` takes a NumPy generator and gives the arguments of each call, with arrays for tensors.
    """
    torch.manual_seed(0)
    model = randomise(subject()) if isinstance(subject, type) else subject
    example, *others = _tensors(calls(np.random.default_rng(0)))
    ch2o.generate_testcase(model, example, subject.__name__, more_inputs=others, **options)


def _tensors(value):
    if isinstance(value, list | tuple):
        return [_tensors(item) for item in value]
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


@torch.no_grad()
def randomise(model):
    """Keep activations near 1, and leave no bias, gain or statistic neutral."""
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            if weight.ndim == 1:
                weight.add_(0.1 * torch.randn_like(weight))
            else:
                weight.normal_(
                    0, 1 if isinstance(module, nn.Embedding) else weight[0].numel() ** -0.5
                )
        if getattr(module, "running_var", None) is not None:
            module.running_mean.normal_(0, 0.3)
            module.running_var.uniform_(0.5, 1.5)
    return model.eval()


def floats(r, *shape):
    return r.standard_normal(shape).astype(np.float32)


def tokens(r, *shape, low=3, high=16):
    return r.integers(low, high, shape, dtype=np.int64)


def longs(*values):
    return np.array(values, np.int64)


def boxes(r, count):
    """Corners of boxes that overlap often."""
    corner = r.uniform(0, 20, (count, 2))
    return np.hstack([corner, corner + r.uniform(8, 20, (count, 2))]).astype(np.float32)


def shapes(*each):
    """One call for each shape, with one float32 argument."""
    return lambda r: [(floats(r, *shape),) for shape in each]
