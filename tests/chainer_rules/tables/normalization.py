import chainer.functions as F

from chainer_rules.table import Row, array, uniform, values


def statistics(*shape):
    return [array(shape), array(uniform(0.5, 2, *shape))]


def with_running(function, *limits, **options):
    """The result, and the running statistics after it."""

    def run(x, gamma, beta, mean, var):
        mean, var = mean.copy(), var.copy()
        y = function(x, gamma, beta, *limits, running_mean=mean, running_var=var, **options)
        return y, mean, var

    return run


def decorrelate(x, mean, projection):
    mean, projection = mean.copy(), projection.copy()
    y = F.decorrelated_batch_normalization(
        x, groups=2, eps=0.01, running_mean=mean, running_projection=projection, decay=0.6
    )
    return y, mean, projection


CHANNELS = [(4, 3, 2), (3,), (3,), *statistics(3)], [(2, 1, 5), (1,), (1,), *statistics(1)]
PLANES = (
    [(4, 3, 2), (3, 2), (3, 2), *statistics(3, 2)],
    [(1, 1, 5), (1, 5), (1, 5), *statistics(1, 5)],
)
LAST = [(4, 3, 2), (2,), (2,), *statistics(2)], [(2, 2, 5), (5,), (5,), *statistics(5)]
GROUPS = (
    [(6, 4, 3), array((2, 2)), array((2, 2, 2))],
    [(9, 6, 2), array((2, 3)), array((2, 3, 3))],
)

ROWS = [
    Row(
        "F.fixed_batch_normalization",
        lambda *args: (F.fixed_batch_normalization(*args), F.fixed_batch_normalization(*args, 0.5)),
        *CHANNELS,
        tolerance=1e-7,  # epsilon is a float32 attribute
    ),
    Row("F.fixed_batch_normalization", lambda *a: F.fixed_batch_normalization(*a), *PLANES),
    Row(
        "F.fixed_batch_normalization",
        lambda *args: F.fixed_batch_normalization(*args, axis=(0, 1)),
        *LAST,
    ),
    Row("F.fixed_batch_renormalization", lambda *a: F.fixed_batch_renormalization(*a), *PLANES),
    Row("F.batch_normalization", lambda x, g, b, *_: F.batch_normalization(x, g, b), *CHANNELS),
    Row("F.batch_normalization", with_running(F.batch_normalization, decay=0.7), *PLANES),
    Row("F.batch_normalization", with_running(F.batch_normalization, axis=(0, 1), eps=0.1), *LAST),
    Row(
        "F.batch_renormalization",
        with_running(F.batch_renormalization, 1.2, 0.3, update_statistics=True),
        *CHANNELS,
        train=True,
    ),
    Row("F.decorrelated_batch_normalization", decorrelate, *GROUPS, dtypes=["float32", "float64"]),
    Row(
        "F.fixed_decorrelated_batch_normalization",
        lambda *args: F.fixed_decorrelated_batch_normalization(*args, groups=2),
        *GROUPS,
    ),
    Row(
        "F.layer_normalization",
        lambda x, g, b, e: (F.layer_normalization(x, g, b), F.layer_normalization(x, g, b, e)),
        [(2, 5), (5,), (5,), 0.1],
        [(3, 1), (1,), (1,), 0.3],
        tolerance=1e-7,
    ),
    Row(
        "F.group_normalization",
        lambda x, n, g, b: (
            F.group_normalization(x, 2, g, b),
            F.group_normalization(x, n, g, b, 1),
        ),
        [(2, 6, 3, 2), 3, (6,), (6,)],
        [(1, 4, 1, 5), 1, (4,), (4,)],
        failing=[[(1, 4, 3, 1), 3, (4,), (4,)]],
    ),
    Row(
        "F.normalize",
        lambda x: (F.normalize(x), F.normalize(x, 0.5, 0), F.normalize(x, axis=(0, 2))),
        [(2, 3, 4)],
        [values([[0, 0]], [[3, -4]])],
    ),
    Row(
        "F.local_response_normalization",
        lambda x: [F.local_response_normalization(x, *a) for a in [(), (4, 1, 0.3, 0.6)]],
        [(2, 7, 3, 2)],
        [(1, 2, 1, 4)],
    ),
    Row(
        "F.local_response_normalization",
        lambda x, n, beta: F.local_response_normalization(x, n, 1.5, 0.2, beta),
        [(2, 7), 3, 0.5],
        [(1, 3), 6, 1.0],
    ),
]
