"""Random weights and inputs that make a comparison on a third-party model mean something.

Each script here runs as `python SCRIPT FOLDER [NAME...]`, and needs the `zoo` extra.
"""

import dataclasses
import sys
from collections.abc import Callable

import ch2o
from ch2o.testing.samples import floats

import chainer
import chainer.links as L
import numpy as np


@dataclasses.dataclass
class Case:
    make: Callable
    calls: Callable  # gives new random inputs each time; the first set is the example
    method: str | None = None
    stateful: bool = False
    tolerance: float = 1e-4

    def generate(self, name):
        np.random.seed(0)
        link = self.make()
        model = getattr(link, self.method) if self.method else link
        calibrate(link, lambda: model(*self.calls()[0]))
        example, *others = self.calls()
        options = {"stateful": self.stateful, "tolerance": self.tolerance}
        ch2o.generate_testcase(model, example, name, more_inputs=others, **options)


def generate(cases):
    """Generate the cases that the command line names, or all. One failure hides no other."""
    failures = []
    for name in sys.argv[2:] or cases:
        try:
            cases[name].generate(name)
        except Exception as error:
            error.add_note(f"in the case {name}")
            failures.append(error)
    if failures:
        raise ExceptionGroup(f"{len(failures)} of the cases failed", failures)


class Calibration(chainer.LinkHook):
    """Bring each layer's output to unit scale on its first call, so nothing explodes or fades."""

    def __init__(self):
        self.seen = set()

    def first_call(self, link, kinds):
        wanted = isinstance(link, kinds) and id(link) not in self.seen
        if wanted:
            self.seen.add(id(link))
        return wanted

    def forward_preprocess(self, call):
        link = call.link
        if self.first_call(link, L.BatchNormalization) and link.avg_mean is not None:
            x = chainer.as_array(call.args[0]).swapaxes(0, 1).reshape(link.avg_mean.size, -1)
            # Exact statistics would make a deep net amplify rounding errors.
            mean = x.mean(axis=1) / 2
            spread = np.square(x - mean[:, None]).mean(axis=1)
            link.avg_mean[...] = mean
            link.avg_var[...] = (spread + spread.mean()) / 2 + 1e-3

    def forward_postprocess(self, call):
        link = call.link
        if self.first_call(link, (L.Linear, L.Convolution2D, L.Deconvolution2D, L.ConvolutionND)):
            if not isinstance(call.out, chainer.Variable):  # a subclass with several results
                return
            y = call.out.array
            bias = 0 if link.b is None else link.b.array
            if link.b is not None and not isinstance(link, L.Linear):
                bias = bias.reshape((-1,) + (1,) * (y.ndim - 2))
            scale = float(np.sqrt(np.square(y - bias).mean())) or 1.0
            link.W.array /= scale
            y[...] = (y - bias) / scale + bias


def calibrate(model, run):
    """Perturb constant parameters, then fit scales and statistics during one `run()`."""
    for _, param in sorted(model.namedparams(include_uninit=False)):
        values = param.array
        if values.flat[0] == values.flat[-1] and values.min() == values.max():
            values += 0.1 * floats(*values.shape)
    with chainer.using_config("train", False), chainer.no_backprop_mode(), Calibration():
        run()
    for link in model.links():
        if isinstance(link, (L.LSTM, L.StatefulGRU)):
            link.reset_state()
    model.cleargrads()
    return model


def images(batch, height, width, channels=3):
    """Noise with patches and a tint, since plain noise all looks alike after pooling."""
    patches = floats(batch, channels, height // 16 + 1, width // 16 + 1)
    patches = patches.repeat(16, axis=2).repeat(16, axis=3)[:, :, :height, :width]
    tint = floats(batch, channels, 1, 1)
    return (floats(*patches.shape) + patches + tint / 2) * np.float32(0.6)


def image_calls(*shapes, channels=3):
    return lambda: [(images(*shape, channels),) for shape in shapes]
