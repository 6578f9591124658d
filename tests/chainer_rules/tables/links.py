from ch2o.testing.samples import randomize

import chainer
import chainer.links as L
import numpy as np

from chainer_rules.table import Row, ints, uniform

REFUSED = {"L.TheanoFunction": "it runs a Theano graph, which has no Python source"}
TESTED_ELSEWHERE = dict.fromkeys(
    ["L.GoogLeNet", "L.VGG16Layers", "L.VGG19Layers"]
    + [f"L.ResNet{depth}Layers" for depth in (50, 101, 152)],
    "testcases/model/zoo/chainer_vision.py",
)

ROUNDED = 1e-4  # onnxruntime convolves and recurs in float32 only
ROWS_OF_3 = [(2, 3)], [(5, 3)]
SHRINKING = [(3, 3)], [(3, 3)], [(2, 3)]
STEADY = [(2, 3)], [(2, 3)], [(2, 3)]
LINES = [(2, 4, 7)], [(1, 4, 5)]
IMAGES = [(2, 4, 6, 5)], [(3, 4, 5, 8)]
VOLUMES = [(2, 4, 3, 4, 3)], [(1, 4, 5, 3, 4)]
LABELLED = [(3, 3), ints(0, 5, 3)], [(7, 3), ints(0, 5, 7)]
LENGTHS = [2, 5, 3], [4], [1, 3, 6, 3, 2]
COUNTS = [5, 1, 3, 2, 2]


def link(make, *calls, covers=None, **options):
    name = covers or f"L.{type(make()).__name__}"
    return Row(name, lambda: randomize(make()), *calls, link=True, pins=True, **options)


def convolving(make, *calls, **options):
    return link(make, *calls, tolerance=ROUNDED, **options)


def n_step(kind, given):
    """A row with zero first states, or with `given` ones."""
    layers = 2 * (2 if kind.use_bi_direction else 1)
    states = 2 if "LSTM" in kind.__name__ else 1
    calls = [
        [*[(layers, len(each), 2) if given else None] * states, [(n, 3) for n in each]]
        for each in LENGTHS
    ]
    failing = [[*calls[0][:-1], [(2, 3), (0, 3), (1, 3)]]]
    return link(lambda: kind(2, 3, 2, 0.5), *calls, failing=failing, tolerance=ROUNDED)


def with_samples(black_out):
    black_out.sample_data = np.array([[0, 3], [1, 1], [4, 2]], np.int32)
    return black_out


class Tagger(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.crf = L.CRF1d(3)

    def forward(self, xs, ys):
        return self.crf(xs, ys, transpose=True), self.crf.argmax(xs, transpose=True)


class TrainThenTest(chainer.Chain):
    """The second result shows the running statistics."""

    def __init__(self, norm, **options):
        super().__init__()
        self.options = options
        with self.init_scope():
            self.norm = norm

    def forward(self, x):
        y = self.norm(x, **self.options)
        with chainer.using_config("train", False):
            return y, self.norm(x)


def training(make, dtypes=("float32", "float64"), **options):
    return link(
        lambda: TrainThenTest(make(), **options),
        *IMAGES,
        IMAGES[0],
        covers=f"L.{type(make()).__name__}",
        train=True,
        stateful=True,
        dtypes=dtypes,
        tolerance=1e-6,
    )


ROWS = [
    link(lambda: L.Linear(3, 4), *ROWS_OF_3),
    link(lambda: L.Linear(None, 4, nobias=True), [(2, 3, 2)], [(1, 2, 3)]),
    link(lambda: L.Bilinear(3, 2, 4), [(2, 3), (2, 2)], [(1, 3), (1, 2)], dtypes=["float32"]),
    link(lambda: L.EmbedID(5, 3, ignore_label=-1), [ints(-1, 5, 2, 4)], [ints(-1, 5, 1, 7)]),
    link(lambda: L.Highway(3), *ROWS_OF_3),
    link(lambda: L.Maxout(3, 2, 4), *ROWS_OF_3),
    link(lambda: L.PReLU((4,)), *LINES),
    link(lambda: L.Swish((4,)), *LINES),
    link(lambda: L.Bias(1, (4,)), *LINES),
    link(lambda: L.Bias(0), [(2, 3), (2,)], [(1, 4), (1,)]),
    link(lambda: L.Scale(1, (4,), bias_term=True), *LINES),
    link(lambda: L.Parameter(np.zeros((2, 3), chainer.get_dtype())), [], []),
    link(lambda: L.SimplifiedDropconnect(3, 2), *ROWS_OF_3, random=True),
    link(lambda: L.SimplifiedDropconnect(3, 2, ratio=0), *ROWS_OF_3),
    convolving(lambda: L.Convolution1D(4, 2, 3, 2, 1, cover_all=True), *LINES),
    convolving(lambda: L.Convolution2D(4, 6, (3, 2), 2, (0, 1), dilate=(2, 1), groups=2), *IMAGES),
    convolving(lambda: L.Convolution2D(None, 2, 1, nobias=True), *IMAGES),
    convolving(lambda: L.Convolution3D(4, 2, 2, pad=1), *VOLUMES),
    convolving(lambda: L.ConvolutionND(2, 4, 2, 3, groups=2), *IMAGES),
    convolving(lambda: L.DilatedConvolution2D(4, 2, 3, pad=2, dilate=2), *IMAGES),
    convolving(lambda: L.DepthwiseConvolution2D(4, 2, 3, pad=1), *IMAGES),
    convolving(lambda: L.MLPConvolution2D(4, (3, 2, 2), 3), *IMAGES),
    convolving(lambda: L.Deconvolution1D(4, 2, 3, 2, 1), *LINES),
    convolving(lambda: L.Deconvolution2D(4, 2, 4, 2, 1, groups=2), *IMAGES),
    convolving(
        lambda: L.Deconvolution2D(4, 2, 3, 2, outsize=(8, 5)),
        [(2, 4, 3, 2)],
        [(1, 4, 4, 2)],
        failing=[[(1, 4, 5, 2)]],
    ),
    convolving(lambda: L.Deconvolution3D(4, 2, 2, 2), *VOLUMES),
    convolving(lambda: L.DeconvolutionND(2, 4, 2, 3, dilate=2), *IMAGES),
    link(lambda: L.DeformableConvolution2D(4, 2, 3, pad=1), *IMAGES, dtypes=["float32"]),
    link(lambda: L.LocalConvolution2D(4, 2, (6, 5), 3), IMAGES[0], [(1, 4, 6, 5)]),
    convolving(lambda: L.Inception(4, 1, 2, 2, 1, 2, 1), *IMAGES),
    convolving(lambda: L.InceptionBN(4, 1, 2, 2, 1, 2, "avg", 1), *IMAGES),
    convolving(lambda: L.InceptionBN(4, 0, 2, 2, 1, 2, "max", stride=2), *IMAGES),
    link(lambda: L.BatchNormalization(4), *IMAGES, tolerance=1e-7),
    link(lambda: L.BatchNormalization(axis=0, use_gamma=False), *ROWS_OF_3, tolerance=1e-7),
    link(lambda: L.BatchRenormalization(4), *IMAGES, tolerance=1e-7),
    link(lambda: L.DecorrelatedBatchNormalization(4, 2), *IMAGES, dtypes=["float32"]),
    training(lambda: L.BatchNormalization(4, decay=0.5)),
    training(lambda: L.BatchNormalization(4, use_beta=False), finetune=True),
    training(lambda: L.BatchRenormalization(4, 2, 1, decay=0.5)),
    training(lambda: L.DecorrelatedBatchNormalization(4, 2, decay=0.5), dtypes=["float32"]),
    link(lambda: L.GroupNormalization(2, 4), *IMAGES),
    link(lambda: L.LayerNormalization(3), *ROWS_OF_3, tolerance=1e-7),
    link(lambda: L.LSTM(3, 2), *SHRINKING, stateful=True),
    link(lambda: L.GRU(3, 2), *STEADY, stateful=True),
    link(lambda: L.StatefulGRU(3, 2), *STEADY, stateful=True),
    link(lambda: L.StatefulMGU(3, 2), *STEADY, stateful=True),
    link(lambda: L.StatefulPeepholeLSTM(3, 2), *STEADY, stateful=True),
    link(lambda: L.StatefulZoneoutLSTM(3, 2), *STEADY, stateful=True),
    link(lambda: L.StatelessLSTM(3, 2), [(2, 2), (2, 2), (2, 3)], [(4, 2), (3, 2), (3, 3)]),
    link(lambda: L.StatelessLSTM(3, 2), [None, None, (2, 3)], [None, None, (1, 3)]),
    link(lambda: L.StatelessGRU(3, 2), [(2, 2), (2, 3)], [(5, 2), (5, 3)]),
    link(lambda: L.StatelessMGU(3, 2), [(2, 2), (2, 3)], [(5, 2), (5, 3)]),
    *(
        link(make, *([(n, 2), None, (n, 2), (n, 2), (n, 3)] for n in (2, 5)))
        for make in (lambda: L.ChildSumTreeLSTM(3, 2), lambda: L.NaryTreeLSTM(3, 2))
    ),
    n_step(L.NStepLSTM, given=False),
    n_step(L.NStepBiLSTM, given=True),
    n_step(L.NStepGRU, given=True),
    n_step(L.NStepBiGRU, given=False),
    n_step(L.NStepRNNTanh, given=False),
    n_step(L.NStepBiRNNTanh, given=True),
    n_step(L.NStepRNNReLU, given=True),
    n_step(L.NStepBiRNNReLU, given=False),
    link(lambda: L.Classifier(L.Linear(3, 5)), *LABELLED),
    link(
        lambda: L.BinaryHierarchicalSoftmax(3, ((0, 4), (1, (2, 5)))),
        *LABELLED,
        [uniform(-50, 50, 4, 3), ints(-1, 6, 4)],
        failing=[[(1, 3), ints(6, 7, 1)]],
    ),
    link(lambda: L.NegativeSampling(3, COUNTS, 2), *LABELLED, random=True),
    link(lambda: L.BlackOut(3, COUNTS, 2), *LABELLED, random=True),
    link(lambda: with_samples(L.BlackOut(3, COUNTS, 2)), LABELLED[0], LABELLED[0]),
    link(
        Tagger,
        *([[(n, 3) for n in each], [ints(0, 3, n) for n in each]] for each in ([2, 5, 3], [4, 1])),
        covers="L.CRF1d",
    ),
]
