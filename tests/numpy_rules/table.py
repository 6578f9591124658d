"""Every NumPy function that has a rule. Run this file to rewrite the list in docs/numpy.md.

The rows drive `test_table.py`, the array fuzzer and that list. A row has the names of some
functions, and a call in which `{f}` is any one of them. A name that starts with a dot is a method
of the first argument. The other braces are filled at random, with one value for each spelling:

    {x} {v} {m} {square}       the subject: any array, a vector, a matrix, [..., n, n]
    {out}                      the subject, which the row writes to and then gives as its result
    {y} {z} {mask}             an array that broadcasts with it, one of its shape, and such bools
    {other} {w} {u} {rhs}      any array, any vector, a vector along `{axis}`, a right factor
    {i} {iv} {iz}              small integers: of any shape, a vector, of the subject's shape
    {n} {n2} {s} {shape}       small ints, a scalar and a shape, each static or not
    {axis} {axis2} {axes}      axes of the subject
    {index} {slice} {dtype} {flag}
    {this|that}                one of these texts

A call that NumPy rejects for the example is drawn again, so a row need not say which dtypes it
takes. Results must be exact, unless the row ends in one of the marks below.
"""

import re
from pathlib import Path
from typing import NamedTuple

ROUNDS = "rounds"  # floats may differ in their last bits
CANCELS = "cancels"  # the same, but relative to the operands: terms are combined in some order
MAGNIFIES = (
    "magnifies"  # as CANCELS, and integer operands are rounded too, since they become floats
)
SOLVES = "solves"  # as MAGNIFIES, and the result is open if an operand is not finite
UNLESS_EMPTY = "cancels unless empty"  # as CANCELS, and NumPy gives an odd type for no elements
MANUAL = Path(__file__).parents[2] / "docs" / "numpy.md"


class Row(NamedTuple):
    names: str
    call: str
    accuracy: str = ""


# fmt: off
TABLE = {
    "Conversion": [
        Row("array asarray asanyarray ascontiguousarray", "{f}({x}, {None|{dtype}})"),
        Row("array", "{f}([{x}, {z}], ndmin={0|3})"),
        Row("array", "{f}([{n}, {s}])"),
        Row("array", "{f}({x}, copy=np._CopyMode.IF_NEEDED, order='c')"),
        Row("asfortranarray asarray_chkfinite", "{f}({x}, {None|{dtype}})"),
        Row("astype .astype", "{f}({x}, {dtype})"),
        Row("copy real imag .copy .conj .conjugate .view", "{f}({x})"),
        Row(".view", "{f}({x}, {dtype})"),
        Row("fromiter", "{f}((e for e in {v}), {dtype})"),
        Row("bool_ int8 int16 int32 int64 longlong uint8 uint16 uint32 uint64 ulonglong float16"
            " float32 float64", "{f}({{x}|{n}|{s}})"),
        Row(".item", "{f}({x}, {n})"),
        Row(".tolist", "{f}({v})"),
        Row("", "{int|float|bool|round}({v}[{n}]) {+ 1|* 3|// 2|> 0}"),
    ],
    "Inspection": [
        Row("shape ndim size isscalar iterable iscomplexobj isrealobj", "{f}({x})"),
        Row("isreal iscomplex", "{f}({x})"),
        Row("common_type", "{y}.astype({f}({x}))"),
        Row("result_type", "{x}.astype({f}({x}, {y}))"),
    ],
    "Creation": [
        Row("zeros ones", "{f}({shape}, {dtype})"),
        Row("empty ndarray zeros", "{f}({shape}).shape"),
        Row("full", "{f}({shape}, {s})"),
        Row("zeros_like ones_like", "{f}({x}, {None|{dtype}})"),
        Row("empty_like", "{f}({x}).shape"),
        Row("full_like", "{f}({x}, {s})"),
        Row("arange", "{f}({{n}|{n}, {n2}|{n}, {n2}, {-1|2|{n}}}, dtype={None|{dtype}})"),
        Row("arange", "{f}({n}, {n2}, {0.5|-0.25|0.3})", CANCELS),
        Row("linspace", "{f}({x}, {y}, {n}, {flag})", CANCELS),
        Row("linspace logspace geomspace", "{f}({n2}, {2|0.5|-3}, {n}, {flag})", CANCELS),
        Row("eye", "{f}({n}, {None|{n2}}, {0|1|{n2}}, {dtype})"),
        Row("identity", "{f}({n}, {dtype})"),
        Row("fromfunction", "{f}(lambda p, q: p * 3 - q, ({n}, {n2}))"),
        Row("vander", "{f}({v}, {None|{n}}, {flag})", ROUNDS),
        Row("bartlett blackman hamming hanning", "{f}({n}) + 1", ROUNDS),
    ],
    "Grids": [
        Row("meshgrid", "{f}({v}, {w}, indexing={'xy'|'ij'}, sparse={flag})"),
        Row("indices", "{f}(({n}, {n2}), {dtype}, {flag})"),
        Row("ix_", "{f}({iv}, {w} > 0)"),
        Row("mgrid ogrid", "{f}[{:{n}|{n2}:{n}, :3|:{n}:2, 0:1:3j}]"),
        Row("r_ c_", "{f}[{v}, {{z}|{s}|:{n}}]"),
        Row("s_", "{x}[{f}[{slice}]]"),
        Row("unravel_index", "{f}(abs({i}), (abs({n}), abs({n2})), {'C'|'F'})"),
        Row("ravel_multi_index", "{f}(({iv}, {iv} * 2), (abs({n}), 4), {'raise'|'wrap'|'clip'})"),
    ],
    "Diagonals": [
        Row("diag diagflat tril triu", "{f}({x}, {n})"),
        Row("diagonal .diagonal", "{f}({x}, {n}, {axis}, {axis2})"),
        Row("diag_indices", "{f}({n})"),
        Row("diag_indices_from", "{f}({square})"),
        Row("tri", "{f}({n}, {None|{n2}}, {0|-1|{n2}}, {dtype})"),
        Row("tril_indices triu_indices", "{f}({n}, {0|1|{n2}}, {None|{n2}})"),
        Row("tril_indices_from triu_indices_from", "{f}({m}, {n})"),
    ],
    "Shape": [
        Row("reshape .reshape", "{f}({x}, {{shape}|-1|({n}, -1)|(len({x}), -1)|(-1, {n})})"),
        Row("reshape .reshape", "{f}({x}, np.shape({x})[::-1], order={'C'|'F'})"),
        Row("ravel .ravel .flatten", "{f}({x}, {'C'|'F'})"),
        Row("transpose matrix_transpose .transpose", "{f}({x})"),
        Row("swapaxes moveaxis rollaxis .swapaxes", "{f}({x}, {axis}, {axis2})"),
        Row("squeeze expand_dims .squeeze", "{f}({x}, {axes})"),
        Row("atleast_1d atleast_2d atleast_3d", "{f}({x})"),
        Row("broadcast_to", "{f}({x}, {{shape}|({n}, *np.shape({x}))|np.shape({y})})"),
        Row("broadcast_arrays", "{f}({x}, {y})"),
        Row("broadcast_shapes", "{f}(np.shape({x}), {shape})"),
        Row("lib.stride_tricks.as_strided",
            "[{f}(e, e.shape[::-1], e.strides[::-1]) for e in [np.atleast_1d({x}).copy()[1:]]][0]"),
        Row("lib.stride_tricks.sliding_window_view", "{f}({x}, {n}, {axis})"),
        Row("lib.stride_tricks.sliding_window_view", "{f}({x}, {n}, {axis})[{slice}, {::2|...}]"),
    ],
    "Rearranging": [
        Row("flip fft.fftshift fft.ifftshift", "{f}({x}, {axes})"),
        Row("fliplr flipud", "{f}({x})"),
        Row("rot90", "{f}({x}, {1|2|-1|4}, ({axis}, {axis2}))"),
        Row("roll repeat .repeat", "{f}({x}, {n}, {None|{axis}})"),
        Row("repeat", "{f}({v}, {abs({iz})|{iz}})"),
        Row("tile resize", "{f}({x}, {shape})"),
        Row("pad", "{f}({x}, ({n}, {n2}), constant_values={0|1|(1, 2)})"),
        Row("pad", "{f}({x}, ({n}, {n2}), {'edge'|'reflect'|'symmetric'|'wrap'|'maximum'})"),
        Row("pad", "{f}({v} * 1.0, ({n}, {n2}), {'mean'|'median'|'linear_ramp'})", CANCELS),
        Row("apply_along_axis", "{f}({np.sort|np.max|np.flip}, {axis}, {x})"),
        Row("ndindex", "[p * 3 + q for p, q in {f}({n}, {n2})]"),
        Row("ndenumerate", "[e for p, e in {f}({x}) if sum(p) % 2]"),
    ],
    "Joining and splitting": [
        Row("concatenate stack", "{f}([{x}, {{y}|{z}}], {axis})"),
        Row("concatenate stack", "{f}([e[::-1] for e in {x}], {0|-1})"),
        Row("hstack vstack row_stack dstack column_stack", "{f}([{x}, {{y}|{z}}])"),
        Row("block", "{f}([[{x}, {z}], [{z}, {x}]])"),
        Row("append", "{f}({x}, {y}, {None|{axis}})"),
        Row("insert", "{f}({x}, {{n}|{iv}.astype(int)}, {1|{n2}}, {None|{axis}})"),
        Row("delete", "{f}({x}, {{n}|{iv}|np.s_[{slice}]}, {None|{axis}})"),
        Row("trim_zeros", "{f}({v}, {'f'|'b'|'fb'})"),
        Row("split array_split", "{f}({x}, {{n}|[{n}]|[{n}, {n2}]|{iv}}, {axis})"),
        Row("hsplit vsplit dsplit", "{f}({x}, {{n}|[{n}]})"),
        Row("unstack", "{f}({x}, axis={axis})"),
    ],
    "Arithmetic": [
        Row("add subtract multiply divide", "{f}({x}, {y})"),
        Row("floor_divide remainder fmod divmod", "{f}({x}, {y})", ROUNDS),
        Row("", "{x} {+|-|*|/} {y}"),
        Row("", "{y} {+|-|*|/} {x}"),
        Row("", "({x} {+|-|*} {s}) {//|%} {{y}|3|-1}", ROUNDS),
        Row("", "{x} ** {{y}|2|3|0.5|-1|0}", ROUNDS),
        Row("", "({v}[0] {*|+|-} {1|5|{s}} {+|-} {n}) {% 5|// 5|> {v}[0]}", ROUNDS),
        Row("", "np.clip(np.{maximum|minimum}({x}, {0|{s}}), {0|1|-1}, {6|{n}})"),
        Row("power float_power", "{f}({x}, {y})", ROUNDS),
        Row("modf square reciprocal negative positive conjugate absolute fabs sign", "{f}({x})"),
        Row("copysign heaviside maximum minimum fmax fmin gcd lcm", "{f}({x}, {y})"),
        Row("clip .clip", "{f}({x}, {None|0|1|{s}|{y}}, {None|6|{n}|{z}})"),
        Row("ldexp", "{f}({x}, {{n}|{iz}})"),
        Row("nan_to_num", "{f}({x}{|, nan=1, posinf=2})"),
        Row("polyval", "{f}({w}, {x})", UNLESS_EMPTY),
    ],
    "Rounding": [
        Row("round round_ around .round", "{f}({x}, {0|{n}})", ROUNDS),
        Row("rint floor ceil trunc fix", "{f}({x})"),
    ],
    "Exponentials": [
        Row("sqrt cbrt exp exp2 expm1 log log2 log10 log1p", "{f}({x})", ROUNDS),
        Row("hypot", "{f}({x}, {y})", ROUNDS),
        Row("logaddexp logaddexp2", "{f}({x}, {y})", CANCELS),
    ],
    "Trigonometry": [
        Row("sin cos tan", "{f}({x})", MAGNIFIES),
        Row("arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees"
            " radians deg2rad rad2deg", "{f}({x})", ROUNDS),
        Row("arctan2", "{f}({x}, {y})", ROUNDS),
        Row("sinc", "{f}({x})", CANCELS),
    ],
    "Comparison": [
        Row("equal not_equal less less_equal greater greater_equal", "{f}({x}, {y})"),
        Row("", "{x} {==|!=|<|<=|>|>=} {y}"),
        Row("", "{s} in {x}"),
        Row("isclose allclose array_equal", "{f}({x}, {{x}|{y}}, equal_nan={flag})"),
        Row("isnan isinf isposinf isneginf isfinite signbit", "{f}({x})"),
    ],
    "Logic and bits": [
        Row("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift"
            " right_shift", "{f}({x}, {y})"),
        Row("", "{x} {&|^|<<|>>} {y}"),
        Row("logical_not invert", "{f}({x})"),
        Row("packbits unpackbits", "{f}({x}, {None|{axis}}, bitorder={'big'|'little'})"),
    ],
    "Reductions": [
        Row("sum prod product .sum .prod",
            "{f}({x}, {axes}{||, {dtype}|, where={mask}|, initial=2}, keepdims={flag})", CANCELS),
        Row("max min amax amin ptp any all alltrue sometrue count_nonzero .max .min .ptp .any .all",
            "{f}({x}, {axes}, keepdims={flag})"),
        Row("max min", "{f}({x}, {axes}, initial=1, where={True|{mask}})"),
        Row("argmax argmin .argmax .argmin", "{f}({x}, {None|{axis}}, keepdims={flag})"),
        Row("cumsum cumprod cumproduct .cumsum .cumprod", "{f}({x}, {None|{axis}})", CANCELS),
    ],
    "Statistics": [
        Row("mean .mean", "{f}({x}, {axes}{||, where={mask}}, keepdims={flag})", CANCELS),
        Row("average", "{f}({x}, {axis}, {None|{u}|{z}}, {flag})", CANCELS),
        Row("var std .var .std", "{f}({x}, {axes}, ddof={0|1|{n}})", CANCELS),
        Row("median", "{f}({x}, {axes}, keepdims={flag})", CANCELS),
        Row("percentile", "{f}({x}, {0|50|100|[25, 75]}, {axes})", CANCELS),
        Row("quantile", "{f}({x}, {0.25|[0, 1]}, {axes}, method={'lower'|'higher'|'nearest'})"),
        Row("cov corrcoef", "{f}({x}, {None|{z}}, {flag})", UNLESS_EMPTY),
        Row("bincount", "{f}({abs({iv})|{iv}}, minlength={n})"),
        Row("histogram histogram_bin_edges", "{f}({x}, {{n}|[-1, 0, 2]}{|, (-2, 2)})", CANCELS),
        Row("histogram histogram_bin_edges", "{f}({x}, {iv})"),
    ],
    "Skipping NaN": [
        Row("nansum nanprod nancumsum nancumprod", "{f}({x}, {None|{axis}})", CANCELS),
        Row("nanmax nanmin nanargmax nanargmin", "{f}({x}, {None|{axis}}, keepdims={flag})"),
        Row("nanmean nanvar nanstd nanmedian", "{f}({x}, {axes}, keepdims={flag})", CANCELS),
        Row("nanpercentile nanquantile", "{f}({x}, {0|0.5|[0.25, 1]}, {None|{axis}})",
            UNLESS_EMPTY),
    ],
    "Selection": [
        Row("", "{x}[{index}]"),
        Row("", "{v}[{slice}]"),
        Row("", "{x}[{mask}]"),
        Row("where", "{f}({mask}{|, {x}, {y}|, {y}, {x}})"),
        Row("select", "{f}([{mask}, {x} > 0], [{x}, {y}], {0|{s}})"),
        Row("choose .choose", "{f}({iz}, [{x}, {y}, {z}], mode={'raise'|'wrap'|'clip'})"),
        Row("piecewise", "{f}({x}, [{x} < 0, {x} > 1], [np.square, 1, abs])"),
        Row("take .take", "{f}({x}, {{i}|{n}}, {None|{axis}}, mode={'raise'|'clip'})"),
        Row("take", "{f}({x}, {{i}|{n}}, mode='wrap')"),  # along an empty axis, NumPy never ends
        Row("take_along_axis", "{f}({x}, {{iz}|{i}}, {axis})"),
        Row("compress", "{f}({u} > 0, {x}, {axis})"),
        Row(".compress", "{f}({x}, {u} > 0, {axis})"),
        Row("extract", "{f}({mask}, {x})"),
        Row("nonzero flatnonzero argwhere .nonzero", "{f}({x})"),
    ],
    "Writing": [
        Row("", "{out}[{index}] = {{s}|{y}|{out}[{index}] * 2|{out}[{index}][::-1]}"),
        Row("", "{out}[{{index}|{mask}}] {+=|*=|-=} {{s}|{other}}"),
        Row("", "{out}[...] {+=|-=|*=|/=|&=|<<=} {y}"),
        Row("", "np.{add|maximum}({z}, {y}, out={out}{|, where={mask}})"),
        Row("", "np.less({z}, {y}, out={out})"),  # NumPy itself has faults here if given `where`
        Row("copyto", "{f}({out}, {y}, {'same_kind'|'unsafe'}, {True|{mask}})"),
        Row("put .put", "{f}({out}, {iv}, {{s}|{w}}, {'raise'|'wrap'|'clip'})"),
        Row("put_along_axis", "{f}({out}, {iz}, {{s}|{z}}, {axis})"),
        Row("putmask place", "{f}({out}, {mask}, {{s}|{w}})"),
        Row("fill_diagonal", "{f}({out}, {{s}|{w}})"),
        Row("", "{out}[{index}] = {{other}.max()|[{other}.min()]}"),
        Row(".fill", "{f}({out}, {s})"),
        Row(".sort", "{f}({out}, {axis})"),
        Row(".partition", "{f}({out}, np.arange({out}.shape[-1]))"),
    ],
    "Sorting and sets": [
        Row("sort argsort .argsort", "{f}({x}, {None|{axis}}, kind='stable')"),
        Row("sort argsort",
            "{f}({x}, -1, kind='stable'){|[..., ::-1]}[..., {{slice}|:{n}|-{n}:|0|-2}]"),
        Row("lexsort", "{f}({({x}, {z})|{x}})"),
        Row("partition", "{f}({v}, {n})[{n}]"),
        Row("argpartition .argpartition", "{v}[{f}({v}, {n})[{n}]]"),
        Row("searchsorted", "{f}(np.sort({v}), {other}, {'left'|'right'})"),
        Row(".searchsorted", "{f}({v}, {other}, sorter=np.argsort({v}))"),
        Row("digitize", "{f}({x}, {np.unique({iv})|{iv}|[2, 0, -1]}, {flag})"),
        Row("unique", "{f}({x}, {flag}, {True|False}, {False|True})"),
        Row("unique", "{f}({i}, return_counts={flag}, axis={0|-1})"),
        Row("isin in1d", "{f}({x}, {other}, invert={flag})"),
        Row("union1d intersect1d setdiff1d setxor1d", "{f}({x}, {other})"),
    ],
    "Signals": [
        Row("diff", "{f}({x}, {0|1|2}, {axis}{|, prepend=0})"),
        Row("unwrap", "{f}({x}, axis={axis})", CANCELS),
        Row("ediff1d", "{f}({x}{|, 1})"),
        Row("gradient", "{f}({x}, {1|0.5}, axis={axes})", CANCELS),
        Row("trapezoid trapz", "{f}({x}, {None|{u}|{z}}, axis={axis})", CANCELS),
        Row("interp", "{f}({x}, np.arange(len({w})) - 1, {w}{|, 5, 7})", CANCELS),
        Row("convolve correlate", "{f}({v}, {w}, {'full'|'same'|'valid'})", CANCELS),
    ],
    "Products": [
        Row("dot matmul .dot", "{f}({x}, {rhs})", CANCELS),
        Row("", "{x} @ {rhs}", CANCELS),
        Row("", "{m} @ {rhs} {+|-|*|/} {s}", CANCELS),
        Row("", "({x} {*|/} {s}) @ {rhs}", CANCELS),
        Row("vdot vecdot", "{f}({x}, {{y}|{z}})", CANCELS),
        Row("matvec", "{f}({x}, {{u}|{y}|{z}[..., 0, :]})", CANCELS),
        Row("inner", "{f}({x}, {{z}|{rhs}.T|2})", CANCELS),
        Row("outer kron", "{f}({x}, {other})"),
        Row("tensordot", "{f}({x}, {{rhs}, 1|{other}, 0|{z}, ({axis}, {axis})})", CANCELS),
        Row("einsum", "{f}({'...i,...i'|'i...,i...->...'|'ij,kj'|'ij,ij->j'}, {x}, {z})", CANCELS),
        Row("einsum", "{f}({'ii'|'...ii->...i'|'ij->'|'ijk->kj'}, {square})", CANCELS),
        Row("cross", "{f}(np.resize({x}, ({n}, 3)), np.resize({w}, 3))", CANCELS),
        Row("trace .trace", "{f}({x}, {n}, {axis}, {axis2})", CANCELS),
    ],
    # A result cannot be complex. test_complex.py has more on complex operands.
    "Complex numbers": [
        Row("complex64 complex128", "({f}({x}) * 2j).imag", ROUNDS),
        Row("angle", "{f}(np.nan_to_num({x}).clip(-9, 9) + 1j)", ROUNDS),
    ],
    "Fourier transforms": [
        Row("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft",
            "{f}({x}.astype(float), {None|{n}}, {axis}, {None|'ortho'|'forward'}).real", SOLVES),
        Row("fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn",
            "{f}({m}.astype(float), {None|(3, 4)}, (0, 1)).real", SOLVES),
        Row("fft.fftfreq fft.rfftfreq", "{f}({n}, {1|0.3})", ROUNDS),
    ],
    "Linear algebra": [
        Row("linalg.norm", "{f}({x}, {None|1|2|0|3|np.inf|-np.inf}, {None|{axis}})", CANCELS),
        Row("linalg.vector_norm", "{f}({x}, axis={axes}, ord={2|1|np.inf})", CANCELS),
        Row("linalg.matrix_norm linalg.trace", "{f}({m})", CANCELS),
        Row("linalg.matmul", "{f}({x}, {rhs})", CANCELS),
        Row("linalg.outer", "{f}({v}, {w})"),
        Row("linalg.inv linalg.det", "{f}({square})", SOLVES),
        Row("linalg.solve", "{f}({square}, {rhs})", SOLVES),
        Row("linalg.cholesky", "{f}({square} + {0|9} * np.eye({square}.shape[-1]))", SOLVES),
        Row("linalg.matrix_power", "{f}({square}, {0|1|2|3})", CANCELS),
        Row("linalg.matrix_power", "{f}({square}, {-1|-2})", SOLVES),
        # test_decompositions.py has the vectors, whose signs are open, and the hard matrices.
        Row("linalg.eigh", "{f}(np.tanh({square} * 1.0).astype(float), {'L'|'U'})[0]", SOLVES),
        Row("linalg.eigvalsh linalg.svdvals", "{f}(np.tanh({square} * 1.0))", SOLVES),
        Row("linalg.svd", "{f}(np.tanh({m} * 1.0), {flag})[1]", SOLVES),
        Row("linalg.qr", "abs({f}(np.tanh({m} * 1.0), 'r'))[:1]", SOLVES),
        Row("linalg.slogdet",
            "tuple({f}(np.tanh({square} * 1.0) + 9 * np.eye({square}.shape[-1])))", SOLVES),
        Row("linalg.pinv linalg.matrix_rank", "{f}(({m} > 0) * 1.0, 1e-6)", SOLVES),
        Row("linalg.lstsq", "{f}(({m} > 0) * 1.0, ({m} < 1) * 1.0, 1e-6)[0]", SOLVES),
        Row("linalg.multi_dot", "{f}([{m} / 2, {z}.T / 2, {z} / 2])", SOLVES),
    ],
    # Here a draw is reduced to what is certain. test_random.py has the distributions.
    "Random draws, also as methods of a generator": [
        Row("random.rand random.randn", "{f}({n}, {n2}) < 99"),
        Row("random.random random.random_sample random.ranf random.sample random.standard_normal"
            " random.standard_exponential", "{f}({shape}) < 99"),
        Row("random.uniform random.normal random.lognormal random.gumbel random.laplace"
            " random.logistic random.gamma random.beta", "{f}({n}, {n2}, {shape}) < 1e99"),
        Row("random.exponential random.poisson", "{f}({n}, {shape}) >= 0"),
        Row("random.dirichlet", "{f}([1, 2], {shape}) <= 1"),
        Row("random.randint", "{f}({n}, {n2}, {shape}, {dtype}) < {n2}"),
        Row("random.binomial", "{f}({n}, {0|1}, {shape})"),
        Row("random.multinomial", "{f}({n}, [0.5, 0.5], {shape}).sum(-1)"),
        Row("random.choice", "np.isin({f}({iv}, {n}, {flag}), {iv})"),
        Row("random.permutation", "np.sort({f}({{v}|{n}}))"),
        Row("random.shuffle", "{f}({out}), {out}.sort(0)"),
    ],
    "Only without a seed": [
        Row("random.default_rng random.RandomState", "{f}().random({shape}) < 1"),
    ],
    "No effect": [
        Row("errstate", "with {f}(divide='ignore'): {out}[...] = 1 / {out}"),
        Row("seterr", "({f}(divide='ignore'), {x})[1]"),
    ],
    "Methods of ufuncs": [
        Row("ufunc.reduce ufunc.accumulate",
            "np.{add|multiply|subtract|maximum|minimum|fmin|logical_xor|logical_and|bitwise_and"
            "|bitwise_or}{f}({x}, {axis})",
            CANCELS),
        Row("ufunc.reduceat", "np.{add|minimum}{f}({x}, {abs({iv})|[0]}, {axis})", CANCELS),
        Row("ufunc.outer", "np.{subtract|less|maximum}{f}({x}, {other})"),
        Row("ufunc.at", "np.{add|subtract|multiply|maximum|minimum|fmax}{f}({out}, {i}, {s})",
            ROUNDS),
    ],
    "Attributes of arrays": [
        Row(".shape .ndim .size .itemsize .nbytes .T .mT .real .imag", "{x}{f}"),
        Row(".dtype", "{y}.astype({x}{f})"),
        Row(".flat", "{x}{f}[{{n}|{slice}|{iv}}]"),
    ],
}
# fmt: on

ROWS = [row for rows in TABLE.values() for row in rows]
CASES = [(name, row) for row in ROWS for name in row.names.split() or [""]]


def manual_with_list():
    """The manual, with the list of supported functions as the table gives it."""
    methods = []
    lines = ["| Subject | Functions |", "|---|---|"]
    for subject, rows in TABLE.items():
        names = list(dict.fromkeys(name for row in rows for name in row.names.split()))
        if subject != "Attributes of arrays":
            methods += [name for name in names if name[0] == "."]
            names = [name for name in names if name[0] != "."]
        lines.append(f"| {subject} | `{'` `'.join(names)}` |")
    lines.append(f"| Methods of arrays | `{'` `'.join(sorted(set(methods)))}` |")
    listing = r"\| Subject \| Functions \|\n(\|.*\n)*"
    return re.sub(listing, "\n".join(lines) + "\n", MANUAL.read_text("utf-8"))


if __name__ == "__main__":
    MANUAL.write_text(manual_with_list(), "utf-8")
