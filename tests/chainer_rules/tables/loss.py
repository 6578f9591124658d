import chainer.distributions as D
import chainer.functions as F
import numpy as np

from chainer_rules.table import Row, array, ints, uniform, values

PAIRS = [(3, 4), (3, 4)], [(1, 2), (1, 2)], [uniform(-9, 9, 5, 1), (5, 1)]
REDUCTIONS = "sum", "mean", "no"


def labels(*items):
    return np.array(items, np.int32)


SCORES = (
    [(3, 4), labels(0, 3, 1)],
    [(4, 2), labels(1, -1, 0, -1)],
    [(2, 5), labels(-1, -1)],
    [uniform(-200, 200, 1, 3), labels(1)],
    [(0, 3), labels()],
)


def cross_entropies(x, t, **options):
    variants = {}, {"normalize": False}, {"reduce": "no"}, {"enable_double_backprop": True}
    return [F.softmax_cross_entropy(x, t, **options, **variant) for variant in variants]


def soft_cross_entropies(x, t):
    return [
        F.softmax_cross_entropy(x, t, reduce=reduce, soft_target_loss=loss)
        for reduce in ("mean", "no")
        for loss in ("cross-entropy", "kl-divergence")
    ]


def negative_sampling(x, t, w):
    def sampler(shape):
        return (np.arange(shape[0] * shape[1], dtype=np.int32) % 5).reshape(shape)

    return (
        F.negative_sampling(x, t, w, sampler, 2),
        F.negative_sampling(x, t, w, sampler, 3, reduce="no", return_samples=True),
    )


def chain(labels, *batches):
    return [
        (labels, labels),
        [(batch, labels) for batch in batches],
        [ints(0, labels, batch) for batch in batches],
    ]


def crf(cost, xs, ys):
    return F.crf1d(cost, xs, ys), F.crf1d(cost, xs, ys, reduce="no"), F.argmax_crf1d(cost, xs)


ROWS = [
    Row(
        "F.softmax_cross_entropy",
        cross_entropies,
        *SCORES,
        failing=[[(1, 3), labels(3)], [(3, 3), labels(0)]],
    ),
    Row(
        "F.softmax_cross_entropy",
        lambda x, t, w: cross_entropies(x, t, class_weight=w, ignore_label=1, cache_score=False),
        [(2, 3, 4), ints(0, 3, 2, 4), array(uniform(0, 2, 3))],
        [(1, 4, 2), ints(0, 4, 1, 2), array(uniform(0, 2, 4))],
    ),
    Row(
        "F.softmax_cross_entropy",
        soft_cross_entropies,
        [(2, 3), array(uniform(0.1, 1, 2, 3))],
        [(4, 2), array(uniform(0.1, 1, 4, 2))],
    ),
    Row(
        "F.softmax_cross_entropy",
        lambda x, t: F.softmax_cross_entropy(x, t, ignore_label=255),
        [(2, 3), np.int8([1, -1])],
        [(1, 2), np.int8([0])],
        dtypes=["float32"],
    ),
    Row(
        "D.Bernoulli",
        lambda x, t: [D.Bernoulli(logit=x, binary_check=on).log_prob(t) for on in (False, True)],
        [(2, 2), array(values([0, 1], [1, 1]))],
        [values([np.inf, -np.inf, 3]), array(values([1, 1, 0.5]))],
        failing=[[(1, 1), array(values([2]))]],
    ),
    Row(
        "F.sigmoid_cross_entropy",
        lambda x, t: [
            F.sigmoid_cross_entropy(x, t, **options)
            for options in ({}, {"normalize": False}, {"reduce": "no"})
        ],
        [(3, 4), ints(-1, 2, 3, 4)],
        [values([0, 200, -200, 15]), labels([1, 0, 0, 1])],
        [(1, 2), labels([-1, -1])],
        [(0, 2), ints(0, 2, 0, 2)],
    ),
    Row(
        "F.hinge",
        lambda x, t: [F.hinge(x, t, norm, how) for norm in ("L1", "L2") for how in ("mean", "no")],
        *SCORES[:3],
    ),
    Row(
        "F.absolute_error F.squared_error F.squared_difference",
        lambda x, y: (F.absolute_error(x, y), F.squared_error(x, y), F.squared_difference(x, y)),
        *PAIRS,
    ),
    Row(
        "F.mean_absolute_error F.mean_squared_error",
        lambda x, y: (F.mean_absolute_error(x, y), F.mean_squared_error(x, y)),
        *PAIRS,
        [(0, 2), (0, 2)],
    ),
    Row(
        "F.huber_loss",
        lambda x, y: (F.huber_loss(x, y, 1), F.huber_loss(x, y, delta=0.3, reduce="no")),
        *PAIRS,
    ),
    Row(
        "F.contrastive",
        lambda a, b, y: (F.contrastive(a, b, y), F.contrastive(a, b, y, 4.0, "no")),
        [(3, 4), (3, 4), labels(0, 1, 0)],
        [values([1, 2], [0, 0]), values([1, 2], [0, 0]), labels(0, 1)],
    ),
    Row(
        "F.triplet",
        lambda a, p, n, margin: (F.triplet(a, p, n), F.triplet(a, p, n, margin, "no")),
        [(3, 4), (3, 4), (3, 4), 1.0],
        [(5, 1), (5, 1), (5, 1), 0.1],
        failing=[[(1, 1), (1, 1), (1, 1), 0.0]],
    ),
    Row(
        "F.cross_covariance F.decov",
        lambda y, z: (
            [F.cross_covariance(y, z), F.cross_covariance(y, z, "no")]
            + [F.decov(y), F.decov(z, "no")]
        ),
        [(4, 3), (4, 2)],
        [(2, 2), (2, 5)],
    ),
    Row(
        "F.gaussian_kl_divergence F.gaussian_nll F.bernoulli_nll",
        lambda x, y: [
            (
                F.gaussian_kl_divergence(x, y, r),
                F.gaussian_nll(x, -x, y, r),
                F.bernoulli_nll(x, y, r),
            )
            for r in REDUCTIONS
        ],
        *PAIRS,
    ),
    Row(
        "F.black_out",
        lambda x, t, w, s: (F.black_out(x, t, w, s), F.black_out(x, t, w, s, reduce="no")),
        [(3, 2), ints(0, 5, 3), uniform(-1, 1, 5, 2), ints(0, 5, 3, 2)],
        [(1, 3), ints(0, 4, 1), uniform(-1, 1, 4, 3), ints(0, 4, 1, 4)],
    ),
    Row(
        "F.negative_sampling",
        negative_sampling,
        [(3, 2), labels(4, -1, 0), (5, 2)],
        [(1, 3), labels(2), (6, 3)],
    ),
    Row(
        "F.discriminative_margin_based_clustering_loss",
        lambda x, t: [
            F.discriminative_margin_based_clustering_loss(x, t, 0.5, 1.5, 2, norm, beta=2.0)
            for norm in (1, 2)
        ],
        [(2, 2, 3, 3), ints(0, 3, 2, 3, 3)],
        [(1, 2, 2, 4), ints(0, 3, 1, 2, 4)],
        pins=True,
    ),
    Row("F.crf1d F.argmax_crf1d", crf, chain(3, 3, 3, 2, 1), chain(2, 2), chain(4, 2, 1, 1)),
    Row(
        "F.crf1d F.argmax_crf1d",
        lambda cost, x, y: (crf(cost, x, y), crf(cost, [x[0], x[1, :1]], [y[0], y[1, :1]])),
        [(3, 3), (4, 2, 3), ints(0, 3, 4, 2)],
        [(2, 2), (2, 3, 2), ints(0, 2, 2, 3)],
        dtypes=["float32"],
    ),
    Row(
        "F.connectionist_temporal_classification",
        lambda xs, t: F.connectionist_temporal_classification(xs, t, 0),
        [[(2, 3)] * 4, labels([1, 2], [2, 2])],
        [[(1, 4)] * 6, labels([3, 1, 3])],
        [[(1, 4)], labels([2])],
    ),
    Row(
        "F.connectionist_temporal_classification",
        lambda xs, t, blank, frames, symbols: F.connectionist_temporal_classification(
            xs, t, blank, frames, symbols, reduce="no"
        ),
        [[(2, 3)] * 4, labels([1, 0], [0, -1]), 2, labels(4, 2), labels(2, 1)],
        [[(2, 4)] * 5, labels([3, 3, 0], [0, 0, 0]), 1, labels(3, 5), labels(2, 0)],
        failing=[[[(1, 3)] * 2, labels([1]), 3, labels(2), labels(1)]],
    ),
]

LIMITS = {
    "F.crf1d": "No step may have a larger batch than the step before it, as Chainer documents."
}
