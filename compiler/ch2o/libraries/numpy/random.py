"""Random draws, as ONNX's random operators. They match NumPy's in distribution only."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import NoReturn

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.registry import Function, Memory, member
from ch2o.libraries.numpy.arguments import (
    array,
    dtype_of,
    ensure,
    ensure_size,
    expect_option,
    integer,
    natural,
    shape_of,
)
from ch2o.libraries.numpy.rules import available, plain_rule, with_kinds
from ch2o.libraries.numpy.shapes import broadcast_shapes
from ch2o.libraries.numpy.sorting import searchsorted, stable_order
from ch2o.tensor import PYTHON, SCALAR, ArrayLike, DType, Flag, Int, Shape, Tensor, control, ops
from ch2o.tensor.assembly import broadcast_exactly
from ch2o.tensor.core import PYTHON_TYPES
from ch2o.tensor.draws import integers
from ch2o.tensor.elementary import exp, log, log1p, sqrt

import numpy as np

_GENERATORS = (np.random.RandomState, np.random.Generator)
_SMALLEST = np.finfo(np.float64).tiny


def _draw(*names: str, memory: Memory = Memory.FRESH) -> Callable[[Function], Function]:
    """Define the functions of `np.random`, and the generators' methods, of these names."""

    def define(function: Function) -> Function:
        def method(_: object, /, *args: object, **kwargs: object) -> object:
            return function(*args, **kwargs)

        signature = inspect.signature(function)
        receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        parameters = [receiver, *signature.parameters.values()]
        vars(method)["__signature__"] = signature.replace(parameters=parameters)
        members = [member(cls, name) for cls in _GENERATORS for name in names if hasattr(cls, name)]
        plain_rule(*members, memory=memory)(method)
        plain_rule(*available(*names, module=np.random), memory=memory)(function)
        return function

    return define


def _drawn(x: Tensor, size: Shape | None) -> Tensor:
    """Without a size, a single draw is a Python number."""
    return with_kinds(x, PYTHON if size is None and x.dtype in PYTHON_TYPES else np.ndarray)


def _shape(size: Shape | None, *parameters: Tensor) -> list[Int]:
    return (
        list(broadcast_shapes(*(p.shape for p in parameters))) if size is None else shape_of(size)
    )


def _fitted(
    size: Shape | None, *values: ArrayLike, dtype: DType = FLOAT64
) -> tuple[list[Int], list[Tensor]]:
    """The shape to draw, and the parameters, which must broadcast to it."""
    parameters = [array(value, dtype) for value in values]
    shape = _shape(size, *parameters)
    return shape, [broadcast_exactly(p, shape) if p.ndim else p for p in parameters]


def _uniform(shape: list[Int]) -> Tensor:
    return ops.random("RandomUniform", shape, FLOAT64)


def _exponential(shape: list[Int]) -> Tensor:
    return ops.maximum(-log1p(-_uniform(shape)), _SMALLEST)


def _positive(x: Tensor, name: str) -> Tensor:
    return ensure(x, ~(x < 0), ValueError(f"{name} < 0"))


@_draw("random", "random_sample", "ranf", "sample")
def random(size: Shape | None = None, dtype: DType | None = None) -> Tensor:
    draws = ops.random("RandomUniform", _shape(size), dtype_of(dtype))
    return _drawn(draws if size is not None else ops.cast(draws, FLOAT64), size)


@_draw("standard_normal")
def standard_normal(size: Shape | None = None, dtype: DType | None = None) -> Tensor:
    draws = ops.random("RandomNormal", _shape(size), dtype_of(dtype))
    return _drawn(draws if size is not None else ops.cast(draws, FLOAT64), size)


_draw("rand")(lambda *shape: random(shape or None))
_draw("randn")(lambda *shape: standard_normal(shape or None))


@_draw("uniform")
def uniform(low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Shape | None = None) -> Tensor:
    shape, (start, stop) = _fitted(size, low, high)
    span = ensure(stop - start, abs(stop - start) < math.inf, OverflowError("Range exceeds bounds"))
    return _drawn(start + span * _uniform(shape), size)


def _define_location_scale(
    name: str, standard: Callable[[list[Int]], Tensor]
) -> Callable[..., Tensor]:
    @_draw(name)
    def draw(loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Shape | None = None) -> Tensor:
        shape, (centre, spread) = _fitted(size, loc, scale)
        return _drawn(centre + _positive(spread, "scale") * standard(shape), size)

    return draw


normal = _define_location_scale("normal", standard_normal)
_define_location_scale("gumbel", lambda shape: -log(_exponential(shape)))
_define_location_scale("laplace", lambda shape: _exponential(shape) - _exponential(shape))
_define_location_scale("logistic", lambda shape: log(_exponential(shape) / _exponential(shape)))


@_draw("lognormal")
def lognormal(mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Shape | None = None) -> Tensor:
    return _drawn(exp(normal(mean, sigma, size)), size)


@_draw("exponential")
def exponential(scale: ArrayLike = 1.0, size: Shape | None = None) -> Tensor:
    shape, (mean,) = _fitted(size, scale)
    return _drawn(_positive(mean, "scale") * _exponential(shape), size)


_draw("standard_exponential")(lambda size=None: exponential(size=size))


def _gamma(order: Tensor, shape: list[Int]) -> Tensor:
    """By the rejection method of Marsaglia and Tsang, from an order that is larger by one."""
    d = _positive(order, "shape") + 2 / 3

    def attempt(_: Tensor, draws: Tensor) -> list[Tensor]:
        x = standard_normal(shape)
        v = (1 + x / sqrt(9 * d)) ** 3
        accepted = ~(-_exponential(shape) >= x * x / 2 + d - d * v + d * log(v)) & ~(v <= 0)
        return [ops.where((draws < 0) & accepted, d * v, draws)]

    start = ops.full(shape, -1, FLOAT64)
    (draws,) = control.loop(None, [start], attempt, lambda y: ops.reduce("Max", y < 0))
    return draws * exp(-_exponential(shape) / order)


@_draw("gamma")
def gamma(shape: ArrayLike, scale: ArrayLike = 1.0, size: Shape | None = None) -> Tensor:
    sizes, (order, spread) = _fitted(size, shape, scale)
    return _drawn(_gamma(order, sizes) * _positive(spread, "scale"), size)


@_draw("beta")
def beta(a: ArrayLike, b: ArrayLike, size: Shape | None = None) -> Tensor:
    shape, orders = _fitted(size, a, b)
    x, y = (_gamma(ensure(k, k > 0, ValueError("a or b <= 0")), shape) for k in orders)
    return _drawn(x / (x + y), size)


@_draw("dirichlet")
def dirichlet(alpha: ArrayLike, size: Shape | None = None) -> Tensor:
    orders = array(alpha, FLOAT64)
    draws = _gamma(orders, [*_shape(size), *orders.shape])
    return _drawn(draws / ops.reduce("Sum", draws, -1, keepdims=True), size)


@_draw("randint", "integers")
def randint(
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: Shape | None = None,
    dtype: DType = int,
    endpoint: Flag = False,
) -> Tensor:
    dtype = dtype_of(dtype)
    if dtype.kind == "f":
        raise TypeError(f"Unsupported dtype {dtype} for random integers")
    low, high = (0, low) if high is None else (low, high)
    if isinstance(high, int) and not endpoint:  # it may be one past the largest of any dtype
        high, endpoint = high - 1, True
    shape = _shape(size, array(low), array(high))
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    _, (start, stop) = _fitted(shape, low, high, dtype=dtype if dtype == np.uint64 else INT64)
    last = stop if endpoint else stop - 1
    valid = (start <= stop) & (start <= last)
    if dtype.itemsize < 8:
        valid &= (start >= least) & (last <= most)
    error = ValueError(f"low >= high, or one of them is out of bounds for {dtype}")
    start = ensure(start, valid | (math.prod(shape) == 0), error)
    return _drawn(ops.cast(integers(shape, start, last), dtype), size)


@_draw("binomial")
def binomial(n: ArrayLike, p: ArrayLike, size: Shape | None = None) -> Tensor:
    shape, (trials, chance) = _fitted(size, n, p)
    valid = (trials >= 0) & (chance >= 0) & (chance <= 1)
    most = ops.cast(ops.maximum(ops.reduce("Max", trials), 0), INT64)

    def trial(i: Tensor, successes: Tensor) -> list[Tensor]:
        return [successes + ops.cast((_uniform(shape) < chance) & (i < trials), INT64)]

    count = ensure(most, valid, ValueError("n < 0, or p is outside [0, 1]"))
    return _drawn(control.loop(count, [ops.full(shape, 0, INT64)], trial)[0], size)


@_draw("poisson")
def poisson(lam: ArrayLike = 1.0, size: Shape | None = None) -> Tensor:
    shape, (rate,) = _fitted(size, lam)
    rate = ensure(rate, (rate >= 0) & (rate < 1e18), ValueError("lam is negative or too large"))

    def wait(_: Tensor, events: Tensor, clock: Tensor) -> list[Tensor]:
        return [events + ops.cast(clock < rate, INT64), clock + _exponential(shape)]

    starts = [ops.full(shape, 0, INT64), _exponential(shape)]
    events, _ = control.loop(None, starts, wait, lambda _, t: ops.reduce("Max", t < rate))
    return _drawn(events, size)


def _weighted(chances: Tensor, shape: list[Int]) -> Tensor:
    totals = ops.cumsum(chances, 0)
    return searchsorted(totals / totals[-1], _uniform(shape), "right")


@_draw("choice")
def choice(
    a: ArrayLike, size: Shape | None = None, replace: Flag = True, p: ArrayLike | None = None
) -> Tensor:
    items, shape = array(a), _shape(size)
    count, wanted = ops.length(items, 0) if items.ndim else integer(a), math.prod(shape)
    chances = ops.full([count], 1, FLOAT64)
    if p is not None:
        slack = math.sqrt(np.finfo(np.result_type(array(p).dtype, np.float16)).eps)
        chances = ops.reshape(array(p, FLOAT64), [count])
        valid = (chances >= 0) & (abs(ops.reduce("Sum", chances) - 1) <= slack)
        chances = ensure(chances, valid, ValueError("probabilities must be >= 0 and sum to 1"))
    if replace:
        places = randint(count, size=shape) if p is None else _weighted(chances, shape)
    else:
        enough = ops.reduce("Sum", ops.cast(chances > 0, INT64)) >= wanted
        order = stable_order(_exponential([count]) / chances, 0)
        taken = ensure_size(wanted, enough, ValueError("the sample exceeds the population"))
        places = ops.reshape(order[:taken], shape)
    if not items.ndim:
        return _drawn(places, size)
    return with_kinds(ops.take(items, places, 0), SCALAR if size is None else np.ndarray)


@_draw("multinomial")
def multinomial(n: Int, pvals: ArrayLike, size: Shape | None = None) -> Tensor:
    chances, shape = array(pvals, FLOAT64), _shape(size)
    expect_option("the rank of pvals", chances.ndim, 1)
    totals = ops.cumsum(chances[:-1], 0)  # the last takes what is left
    valid = ops.reduce("Min", (chances >= 0) & (chances <= 1)) & ops.reduce(
        "Min", totals < 1 + 1e-12
    )
    totals = ensure(totals, valid, ValueError("pvals are not probabilities"))
    places = searchsorted(totals, _uniform([*shape, natural(n, "n")]), "right")
    counts = ops.full([*shape, chances.size], 0, INT64)
    return ops.scatter_elements(counts, places, ops.full_like(places, 1), -1, "add")


@_draw("permutation")
def permutation(x: ArrayLike, axis: int = 0) -> Tensor:
    items = array(x)
    if not items.ndim:
        return stable_order(_uniform([ops.maximum(integer(x), 0)]), 0)
    return ops.take(items, permutation(ops.length(items, axis)), axis)


@_draw("shuffle", memory=Memory.UPDATES)
def shuffle(x: ArrayLike, axis: int = 0) -> Tensor:
    if not isinstance(x, Tensor):
        raise Unsupported("only an array can be shuffled", "Index by `np.random.permutation`.")
    return permutation(x, axis)


def _refuse_seed(*_: object, **options: object) -> NoReturn:
    raise Unsupported(
        "a seed fixes the numbers that are drawn, and a graph cannot draw NumPy's",
        "Leave the seed out, or draw the numbers beforehand and keep them as an attribute.",
    )


def _define_constructor(constructor: Callable[[], object]) -> None:
    @plain_rule(constructor)
    def unseeded(seed: object = None) -> object:
        return constructor() if seed is None else _refuse_seed()


_define_constructor(np.random.default_rng)
_define_constructor(np.random.RandomState)
_draw("seed")(_refuse_seed)
