import chainer
import chainer.functions as F
import numpy as np

from chainer_rules.table import Argument, Row, array, ints, uniform, values

INF, NAN = np.inf, np.nan
EDGES = [values(0, -0.0, 1, -1, INF, -INF, NAN)]
CUBES = [(2, 3, 4)], [(3, 1, 2)]
TIES = [values([[1, 3, 3], [3, 0, 0]])]
GAPS = [values([[1, NAN, 3, NAN], [-INF, 0, INF, 2], [-INF] * 4])]
AXES = None, 0, -1, (0, 2)


def elementwise(names, low, high, **options):
    functions = [getattr(F, name) for name in names.split()]
    return Row(
        " ".join(f"F.{name}" for name in names.split()),
        lambda x: [function(x) for function in functions],
        [uniform(low, high, 40)],
        [uniform(low / 1000, high / 1000, 5)],
        [(0,)],
        EDGES,
        **options,
    )


def reductions(*functions):
    return lambda x: [(f(x, axis), f(x, 1, keepdims=True)) for f in functions for axis in AXES]


def positive_definite(n):
    def make(r, dtype):
        root = r.standard_normal((n, n))
        return values(*(root @ root.T + np.eye(n))).make(r, dtype)

    return Argument(make)


def sparse_products(data, row, col, x, y):
    a = chainer.utils.CooMatrix(data, row, col, (2, 3), order="other")
    return (
        F.sparse_matmul(a, x),
        F.sparse_matmul(a, y, transa=True, transb=True),
        F.sparse_matmul(y, a),
        F.sparse_matmul(x, a, transa=True, transb=True),
    )


def einsums(x, y):
    return (
        F.einsum("bij,bjk->bik", x, y),
        F.einsum("...ij,...jk", x, y),
        F.einsum("bij,bjk,ckl->lcb", x, y, y.transpose(0, 2, 1)),
        F.einsum("bij,bjk->", x, y),
        F.einsum("bij, cjk -> kcib", x, y),
        F.einsum("bii->ib", x @ x.transpose(0, 2, 1)),
        F.einsum(x, [0, 1, 2], x, [0, 1, 2], [2, 0]),
    )


ROWS = [
    elementwise("exp expm1 square sinh cosh", -4, 4),
    elementwise("log log1p log2 log10 sqrt rsqrt", 0.01, 9),
    elementwise("sin cos tan arctan", -1.4, 1.4),
    elementwise("arcsin arccos arctanh erfinv", -0.95, 0.95),
    elementwise("floor ceil fix sign", -9, 9, gradient=False),
    elementwise("absolute", -9, 9),
    elementwise("erf erfc ndtr log_ndtr", -6, 6),
    elementwise("erfcx", -2, 30),
    elementwise("erfcinv ndtri", 0.01, 0.99),
    elementwise("lgamma digamma", -5, 20),
    Row(
        "F.polygamma F.zeta",
        lambda n, x, s: (F.polygamma(n, x), F.zeta(2, x), F.zeta(s, x)),
        [ints(0, 3, 6), uniform(0.5, 9, 6), 3.5],
        [ints(0, 3, 4), values(-2.5, -0.25, 0, 40), 3.0],
    ),
    Row(
        "F.arctan2",
        lambda y, x: F.arctan2(y, x),
        [(3, 4), (3, 4)],
        [values([0, 0, -0.0, INF, 1, NAN]), values([0, -1, -1, -INF, 0, 1])],
    ),
    Row("F.fmod", lambda x, y: F.fmod(x * 4, y), [(2, 3), (2, 3)], [(5, 1), (5, 1)]),
    Row(
        "F.maximum F.minimum",
        lambda x, y: (F.maximum(x, y), F.minimum(x, y)),
        [(2, 3), (3,)],
        [values([1, 2, NAN, 0]), values(1, 3, 0, NAN)],
    ),
    Row(
        "F.clip",
        lambda x, a: (F.clip(x, -1, 0.5), F.clip(x, None, a), F.clip(x, a, None), F.clip(x, a, 2)),
        [(6,), 0.25],
        [EDGES[0], -1.0],
        failing=[[(6,), 2.0]],
    ),
    Row("F.add", lambda x, y: (F.add(x, y), F.add(x, y, x)), [(2, 3), (2, 3)], [(1, 4), (1, 4)]),
    Row("F.linear_interpolate", lambda *xs: F.linear_interpolate(*xs), [(3,)] * 3, [(1,)] * 3),
    Row(
        "F.bias F.scale",
        lambda x, y: [(f(x, y), f(x, x[0, 0], 2), f(x, x[..., 0], 0)) for f in (F.bias, F.scale)],
        [(2, 3, 4), (3,)],
        [(1, 2, 2), (1,)],
    ),
    Row("F.sum F.prod", reductions(F.sum, F.prod), *CUBES, TIES, [(0, 2, 1)]),
    Row("F.mean F.average", reductions(F.mean), *CUBES, failing=[[(0, 2, 1)]]),
    Row(
        "F.average Variable.mean",
        lambda x, w: (F.average(x, 1, w), F.average(x, weights=x * x), x.mean(-2, weights=w)),
        [(2, 3, 4), uniform(1, 2, 3)],
        [(1, 2, 2), uniform(1, 2, 2)],
    ),
    Row("F.max F.min", reductions(F.max, F.min), *CUBES, TIES, GAPS, failing=[[(2, 0, 1)]]),
    Row(
        "F.argmax F.argmin",
        lambda x: [f(x, axis) for f in (F.argmax, F.argmin) for axis in AXES[:3]],
        *CUBES,
        TIES,
        GAPS,
        failing=[[(2, 1, 0)]],
        gradient=False,
    ),
    Row(
        "F.logsumexp",
        lambda x: [F.logsumexp(x, axis) for axis in AXES],
        *CUBES,
        [uniform(-900, 900, 2, 2, 2)],
        GAPS,
        failing=[[(0, 1, 1)]],
    ),
    Row("F.batch_l2_norm_squared", lambda x: F.batch_l2_norm_squared(x), *CUBES),
    Row(
        "F.sum_to",
        lambda x, n: (F.sum_to(x, ()), F.sum_to(x, (1, x.shape[2])), F.sum_to(x, (n, 1))),
        [(2, 3, 4), 3],
        [(1, 2, 2), 1],
    ),
    Row(
        "F.cumsum F.cumprod",
        lambda x: [f(x, axis) for f in (F.cumsum, F.cumprod) for axis in AXES[:3]],
        *CUBES,
        TIES,
        [(0, 2, 1)],
    ),
    Row(
        "F.matmul",
        lambda a, b: (
            F.matmul(a, b),
            F.matmul(b, a, transa=True, transb=True),
            F.matmul(a, b[:, 0], transb=True),
            F.matmul(b[:, 0], b),
            F.matmul(b[0], b[0]),
        ),
        [(2, 3, 4), (4, 2)],
        [(0, 1, 2), (2, 5)],
        failing=[[(2, 3, 4), (3, 2)]],
    ),
    Row(
        "F.batch_matmul",
        lambda a, b: (F.batch_matmul(a, b), F.batch_matmul(b, b, transb=True)),
        [(2, 3, 4), (2, 4)],
        [(1, 1, 2), (1, 2)],
        dtypes=["float32"],
    ),
    Row(
        "F.tensordot",
        lambda a, b: [F.tensordot(a, b, axes) for axes in (2, 0, (1, 0), ([2, 1], [1, 0]))],
        [(2, 3, 4), (3, 4, 2)],
        [(1, 2, 2), (2, 2, 3)],
        failing=[[(2, 3, 4), (4, 3, 2)]],
    ),
    Row("F.einsum", einsums, [(2, 3, 4), (2, 4, 2)], [(1, 1, 2), (1, 2, 3)]),
    Row(
        "F.det F.inv",
        lambda a: (F.det(a), F.inv(a)),
        [(3, 3)],
        [(1, 1)],
        [values([0, 2], [1, 0])],
        failing=[[values([1, 2], [2, 4])], [(2, 3)]],
    ),
    Row(
        "F.batch_det F.batch_inv",
        lambda a: (F.batch_det(a), F.batch_inv(a)),
        [(2, 3, 3)],
        [(3, 6, 6)],
    ),
    Row(
        "F.cholesky",
        lambda a: F.cholesky(a),
        [positive_definite(3)],
        [positive_definite(5)],
        failing=[[values([1, 2], [2, 1])]],
        dtypes=["float32", "float64"],
    ),
    Row(
        "F.fft F.ifft",
        lambda a, b: (F.fft((a, b)), F.ifft((a, b))),
        [(2, 8), (2, 8)],
        [(1, 7), (1, 7)],
        [(3, 1), (3, 1)],
    ),
    Row(
        "F.sparse_matmul",
        sparse_products,
        [array((5,)), ints(0, 2, 5), ints(0, 3, 5), (3, 4), (4, 2)],
        [array((1,)), ints(0, 2, 1), ints(0, 3, 1), (3, 1), (2, 2)],
        dtypes=["float32", "float64"],
    ),
    Row(
        "F.sparse_matmul",
        sparse_products,
        [array((2, 2)), *np.int32([[[1, 0], [1, -1]], [[2, 2], [0, -1]]]), (2, 3, 4), (2, 4, 2)],
        [array((1, 3)), ints(0, 2, 1, 3), ints(0, 3, 1, 3), (1, 3, 1), (1, 2, 2)],
        dtypes=["float32"],
    ),
]
