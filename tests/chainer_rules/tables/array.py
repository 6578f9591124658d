import chainer.functions as F
import numpy as np

from chainer_rules.table import FLOATS, Row, array, bools, ints

CUBES = [(2, 3, 4)], [(3, 1, 2)], [(0, 2, 2)]
FULL_CUBES = CUBES[:2]
EVERY = (*FLOATS, "int32")


def indices(*items):
    return np.array(items, np.int32)


def reshapes(x):
    n, a, b = x.shape
    return F.reshape(x, (n, a * b)), F.reshape(x, [-1, b]), x.reshape(b, a, n), x.reshape((-1,))


def basic_items(x, i):
    return x[i], x[-1, ::-1], x[..., None, i:], F.get_item(x, (slice(None), 0)), x[[slice(1), 0]]


def pads(modes, **keywords):
    def model(x, n):
        return [F.pad(x, w, m, **keywords) for m in modes.split() for w in (1, ((n, 0), (2, n)))]

    return Row("F.pad", model, [(3, 4), 1], [(1, 2), 7], [(4, 3), 0], failing=[[(3, 4), -1]])


ROWS = [
    Row("F.reshape Variable.reshape", reshapes, *CUBES, dtypes=EVERY),
    Row(
        "F.reshape",
        lambda x, n: F.reshape(x, (n, 3)),
        [(2, 3), 2],
        [(1, 9), -1],
        failing=[[(2, 3), 4]],
    ),
    Row("F.reshape", lambda x: F.reshape(x, (len(x), -1)), [(2, 3)], [(4, 0)], failing=[[(0, 3)]]),
    Row("F.flatten", lambda x: F.flatten(x), *CUBES, dtypes=EVERY),
    Row("F.expand_dims", lambda x: [F.expand_dims(x, axis) for axis in (0, 3, -1, -4)], *CUBES),
    Row(
        "F.squeeze",
        lambda x: (F.squeeze(x, 1), F.squeeze(x, (-1, 1))),
        [(2, 1, 1)],
        [(1, 1, 1)],
        failing=[[(2, 2, 1)]],
    ),
    Row("F.squeeze", lambda x: F.squeeze(x), [(2, 1, 3)], [(0, 1, 5)], pins=True),
    Row(
        "F.transpose Variable.transpose Variable.T",
        lambda x: (
            F.transpose(x),
            F.transpose(x, (1, -1, 0)),
            x.T,
            x.transpose(),
            x.transpose(0, 2, 1),
            x.transpose([2, 0, 1]),
        ),
        *CUBES,
        dtypes=EVERY,
    ),
    Row("F.swapaxes", lambda x: (F.swapaxes(x, 0, -1), F.swapaxes(x, 1, 1)), *CUBES),
    Row("F.moveaxis", lambda x: (F.moveaxis(x, 0, -1), F.moveaxis(x, (0, 1), (-1, 0))), *CUBES),
    Row(
        "F.rollaxis",
        lambda x: [F.rollaxis(x, 2), F.rollaxis(x, 0, 3), F.rollaxis(x, 0, -1)],
        *CUBES,
    ),
    Row("F.flip F.fliplr F.flipud", lambda x: (F.flip(x, -1), F.fliplr(x), F.flipud(x)), *CUBES),
    Row(
        "F.diagonal",
        lambda x, k: (F.diagonal(x), F.diagonal(x, 1, 2, 0), F.diagonal(x, k, -1, 1)),
        [(2, 3, 4), -1],
        [(3, 1, 2), 5],
        [(0, 3, 3), 1],
    ),
    Row(
        "F.broadcast_to",
        lambda x, n: F.broadcast_to(x, (2, n, x.shape[1])),
        [(1, 3), 4],
        [(5, 1), 5],
        [(1, 2), 0],
        failing=[[(2, 3), 1]],
    ),
    Row(
        "F.broadcast",
        lambda x, y: (F.broadcast(x, y, x[:1]), F.broadcast(x)),
        [(2, 1), (4, 1, 3)],
        [(1, 3), (1, 0, 1)],
        failing=[[(2, 2), (1, 3, 1)]],
    ),
    Row(
        "F.tile",
        lambda x, n: (F.tile(x, 2), F.tile(x, (n, 1)), F.tile(x, (2, n, 3))),
        [(2, 3), 2],
        [(1, 4), 0],
        failing=[[(2, 3), -1]],
    ),
    Row(
        "F.repeat",
        lambda x, n: (
            F.repeat(x, 2),
            F.repeat(x, n, -1),
            F.repeat(x, (2, 0, 1), 0),
            F.repeat(x, (n, 1, n), 0),
        ),
        [(3, 2), 2],
        [(3, 4), 0],
        failing=[[(3, 2), -1], [(2, 2), 1]],
    ),
    pads("constant edge wrap reflect symmetric"),
    pads("constant", constant_values=((1, 2), (3, -4))),
    pads("reflect symmetric", reflect_type="odd"),
    pads("linear_ramp", end_values=(1, -2)),
    pads("maximum minimum mean median", stat_length=3),
    Row("F.pad", lambda x: F.pad(x, 1, "mean"), [(3, 4)], [(1, 2)], failing=[[(0, 2)]]),
    Row(
        "F.depth2space F.space2depth",
        lambda x, r: [f(x, size) for f in (F.depth2space, F.space2depth) for size in (2, r)],
        [(1, 8, 2, 4), 2],
        [(2, 36, 6, 6), 3],
        failing=[[(1, 6, 2, 2), 1], [(1, 4, 3, 2), 1]],
    ),
    Row(
        "F.cast",
        lambda x: [F.cast(x * 3, to) for to in ("f", np.float64, np.float16, np.int32, bool)],
        *FULL_CUBES,
    ),
    Row(
        "F.copy F.identity",
        lambda x: (F.copy(x, -1), F.copy(x, "@numpy"), F.identity(x), F.identity(x, -x)),
        *CUBES,
    ),
    Row(
        "F.as_strided",
        lambda x, n: (F.as_strided(x, (n, 2), (1, 2)), F.as_strided(-x, (2, n), (0, -1), 3)),
        [(2, 3), 3],
        [(4, 2), 4],
        failing=[[(1, 4), 3], [(4, 4), 5]],
    ),
    Row(
        "F.get_item Variable.__getitem__",
        basic_items,
        [(2, 3, 4), 1],
        [(3, 1, 2), -3],
        failing=[[(2, 3, 4), 2]],
        dtypes=EVERY,
    ),
    Row(
        "F.get_item",
        lambda x, i: (x[i], x[i, :, i], x[[1, 0, 1]], x[x.array > 0], x[[i, i]]),
        [(2, 3, 4), indices(1, 1, 0)],
        [(3, 4, 3), indices(-1)],
        failing=[[(2, 3, 4), indices(2)]],
    ),
    Row(
        "F.scatter_add",
        lambda x, i, y: (F.scatter_add(x, i, y), F.scatter_add(x, (0, slice(None)), y[0])),
        [(3, 2), indices(1, 1, -1), (3, 2)],
        [(1, 4), indices(0), (1, 4)],
        failing=[[(3, 2), indices(0, 1), (1, 2)]],
    ),
    Row(
        "F.select_item",
        lambda x, t: F.select_item(x, t),
        [(3, 4), ints(0, 4, 3)],
        [(5, 2), ints(-2, 2, 5)],
        [(0, 2), ints(0, 2, 0)],
        failing=[[(1, 2), indices(2)], [(3, 2), indices(0)]],
    ),
    Row(
        "F.permutate",
        lambda x, i: (F.permutate(x, i), F.permutate(x, i, 1, inv=True)),
        [(3, 3), indices(1, 2, 0)],
        [(2, 2), indices(1, 0)],
    ),
    Row(
        "F.where",
        lambda c, x, y: F.where(c, x, y),
        [bools(2, 3), (2, 3), array((3,))],
        [bools(4, 1), (1, 2), array((1,))],
        dtypes=EVERY,
    ),
]

LIMITS = {
    "F.as_strided": "It takes inputs, parameters and elementwise results of them, as dense arrays "
    "in C order. A view of another array is refused.",
    "F.copy": "The destination must be the CPU.",
    "F.pad": "A function as `mode` is refused.",
    "F.squeeze": "Without `axis`, axes of size 1 in the example are pinned, and a run fails if "
    "another axis has size 1.",
}
