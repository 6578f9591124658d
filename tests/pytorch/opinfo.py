"""Judges the torch rules on PyTorch's own table of operators and their samples.

    python -m pytorch.opinfo [WORD...]     from tests/: every sample, dtype and spelling

A graph is compiled from one sample. It then runs on that one, on one with longer axes, and on one
with NaN and infinities. It must answer as PyTorch does, and fail where PyTorch raises.
"""

import argparse
import collections
import operator
import random
import sys
import warnings

import ch2o
import ch2o_runtime

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from pytorch.opinfo_exceptions import (
    FINITE_ONLY,
    LEFT_OUT,
    LOOSE_AT_INFINITY,
    NO_RULE,
    SAME_SIZES_ONLY,
    TIES,
)

DTYPES = (torch.float32, torch.int64, torch.float64, torch.bool, torch.uint8, torch.float16)
LARGEST = 3000  # elements in a sample
FAULTS = ("wrong", "crash", "rejected")


def operators():
    def is_public(name):
        private = name[0] == "_" and name[1] != "_"
        return not private and not name.startswith(("torch.", "jiterator"))

    return [op for op in op_db if is_public(op.name) and op.name not in LEFT_OUT]


def is_tensor(value):
    return isinstance(value, torch.Tensor)


def is_usable(values):
    found = list(filter(is_tensor, pytree.tree_leaves(values)))
    dense = all(x.layout == torch.strided and not x.is_complex() for x in found)
    known = all(x.dtype != torch.bfloat16 for x in found)
    known &= all(x.ndim < 16 for x in found)
    return dense and known and sum(x.numel() for x in found) <= LARGEST


def function_of(op):
    """The public function, where the table only wraps it to set a seed."""
    if "wrapper_set_seed" not in getattr(getattr(op.op, "__code__", None), "co_names", ()):
        return op.op
    return operator.attrgetter(op.name)(torch.Tensor if op.name == "item" else torch)


class Slot:
    """Where a sample has a tensor."""

    def __init__(self, index):
        self.index = index


def filled(template, tensors):
    if isinstance(template, Slot):
        return tensors[template.index]
    if isinstance(template, dict):
        return {key: filled(item, tensors) for key, item in template.items()}
    if type(template) in (list, tuple):
        return type(template)([filled(item, tensors) for item in template])
    return template


def plain_call(function, args, keywords):
    return function(*args, **keywords)


def in_place(function, args, keywords):
    own = args[0].clone()
    return function(own, *args[1:], **keywords) is own, own


def with_out(function, args, keywords):
    out = torch.empty_like(function(*args, **keywords))
    function(*args, **keywords, out=out)
    return out


def written_through(function, args, keywords):
    """Shows whether the result shares the first argument's memory."""
    own = args[0].clone()
    result = function(own, *args[1:], **keywords)
    first = result if isinstance(result, torch.Tensor) else result[0]
    return first.clone(), first.fill_(1), own


def spellings(op):
    """Each way to call it, as a name, a caller and a function."""
    function = function_of(op)
    yield "function", plain_call, function
    if op.method_variant is not None and op.method_variant is not function:
        yield "method", plain_call, op.method_variant
    if op.inplace_variant is not None:
        yield "in place", in_place, op.inplace_variant
    if op.supports_out:
        yield "out", with_out, function
    yield "memory", written_through, function


def program_of(caller, function, sample):
    leaves = [x for x in pytree.tree_leaves(sample) if is_tensor(x)]
    numbers = iter(range(len(leaves)))
    template = pytree.tree_map_only(torch.Tensor, lambda _: Slot(next(numbers)), sample)

    def program(*tensors):
        args, keywords = filled(template, tensors)
        return caller(function, args, keywords)

    return program, [x.detach().clone(memory_format=torch.contiguous_format) for x in leaves]


def lengthened(x):
    """With the first row repeated along each axis that has several."""
    for axis, size in enumerate(x.shape):
        x = (
            torch.cat([x, x.narrow(axis, 0, 1) + (0.125 if x.is_floating_point() else False)], axis)
            if size > 1
            else x
        )
    return x


def spiked(x, generator):
    if not x.is_floating_point():
        return x
    odd = torch.tensor([np.nan, np.inf, -np.inf, 0], dtype=x.dtype)
    picks = torch.randint(0, 24, x.shape, generator=generator)
    return torch.where(picks < 4, odd[picks % 4], x)


def run_natively(program, tensors):
    before = torch.get_rng_state()
    try:
        with torch.no_grad():
            result = program(*[x.clone() for x in tensors])
    except Exception as error:
        return error
    is_repeatable = is_usable(result) and torch.equal(before, torch.get_rng_state())
    return result if is_repeatable else NotImplemented


def arrays_of(result):
    if isinstance(result, tuple | list):
        return [array for each in result for array in arrays_of(each)]
    return (
        []
        if result is None
        else [result.numpy(force=True) if is_tensor(result) else np.asarray(result)]
    )


def difference(op, want, got, is_loose):
    want, got = arrays_of(want), arrays_of(got)
    if len(want) != len(got):
        return f"{len(got)} results for {len(want)}"
    for position, (a, b) in enumerate(zip(want, got)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"{b.dtype}{list(b.shape)} for {a.dtype}{list(a.shape)}"
        if a.dtype.kind != "f":
            if not np.array_equal(a, b) and not (op.name in TIES and position == TIES[op.name]):
                return f"{b.ravel()[:8]} for {a.ravel()[:8]}"
            continue
        tolerance = 2e-2 if a.dtype == np.float16 else 1e-3
        a, b = a.astype(np.float64), b.astype(np.float64)
        scale = np.abs(a[np.isfinite(a)]).max(initial=1e-2)
        close = np.isclose(b, a, tolerance, tolerance * min(scale, 1e3), equal_nan=True)
        if not (close := close | (is_loose & ~np.isfinite(b))).all():
            return f"{b[~close][:4]} for {a[~close][:4]}"
    return None


def judge(op, program, tensors):
    """A verdict and its reason."""
    want = run_natively(program, tensors)
    if want is NotImplemented:
        return "skipped", ""
    try:
        compiled = ch2o_runtime.load(ch2o.compile_model(program, tensors), threads=1)
    except ch2o.CompileError as error:
        if "Python would raise it too" in str(error) and not isinstance(want, Exception):
            return "wrong", f"a false claim: {error}"
        return "both raise" if isinstance(want, Exception) else "refused", str(error).splitlines()[
            0
        ]
    except Exception as error:
        return "crash", repr(error)
    generator = torch.Generator().manual_seed(0)
    calls, name = {"as it is": tensors}, op.name.rpartition(".")[2]
    if name not in SAME_SIZES_ONLY:
        calls["longer"] = list(map(lengthened, tensors))
    if name not in FINITE_ONLY:
        calls["spiked"] = [spiked(x, generator) for x in tensors]
    for label, given in calls.items():
        want = run_natively(program, given)
        is_loose = label == "spiked" and name in LOOSE_AT_INFINITY
        try:
            got = compiled(*given)
        except ch2o_runtime.Error as error:
            is_pinned = (
                label == "longer" and compiled.signature["pins"] or "the example" in str(error)
            )
            if not (isinstance(want, Exception) or is_pinned or is_loose):
                return "rejected", f"{label}: {error}"
            continue
        if isinstance(want, Exception):
            return "wrong", f"{label}: answered where PyTorch raises {want!r}"
        if want is not NotImplemented and (found := difference(op, want, got, is_loose)):
            return "wrong", f"{label}: {found}"
    return "match", ""


def samples(op, dtype, most):
    torch.manual_seed(0)
    if not op.supports_dtype(dtype, "cpu"):
        return []
    drawn = [((s.input, *s.args), s.kwargs) for s in op.sample_inputs("cpu", dtype, set_seed=False)]
    usable = list(filter(is_usable, drawn))
    return random.Random(op.name).sample(usable, min(most, len(usable)))


def bad_samples(op):
    inputs = [each.sample_input for each in op.error_inputs("cpu")] if op.error_inputs_func else []
    drawn = [((s.input, *s.args), s.kwargs) for s in inputs]
    return [each for each in drawn if is_usable(each) and "out" not in each[1]]


def one_call(op):
    chosen = samples(op, torch.float32, 1) or samples(op, torch.int64, 1)
    return [("function", plain_call, function_of(op), each) for each in chosen]


def many_calls(op, most):
    """Up to `most` samples in float32, fewer in other dtypes and spellings, and the bad ones."""
    plans = [("function", plain_call, function_of(op), each) for each in bad_samples(op)]
    for dtype in DTYPES:
        count = most if dtype is DTYPES[0] else max(1, most // 4)
        for name, caller, function in spellings(op):
            if name == "function" or dtype is DTYPES[0]:
                chosen = samples(op, dtype, count if name == "function" else max(1, count // 8))
                plans += [(name, caller, function, each) for each in chosen]
    return plans


def verdicts(op, plans):
    for name, caller, function, sample in plans:
        program, tensors = program_of(caller, function, sample)
        if name != "function" and isinstance(run_natively(program, tensors), Exception):
            continue
        verdict, reason = judge(op, program, tensors)
        shown = pytree.tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", sample)
        yield verdict, f"{name} on {shown}: {' '.join(reason.split())}"


def faults(op, found):
    """A rule may refuse some arguments. An operator without one must be listed with its reason."""
    lacking = op.name not in NO_RULE
    return [
        f"{verdict}: {text}"
        for verdict, text in found
        if verdict in FAULTS or (verdict == "refused" and lacking and "has no rule" in text)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="only the operators with one of these names")
    parser.add_argument("--most", type=int, default=24, help="samples for each operator")
    parser.add_argument("--refusals", action="store_true", help="show the refusals too")
    parser.add_argument("--quick", action="store_true", help="one call of each function")
    parser.add_argument("--part", default="0/1", help="K/N: every Nth operator, from the Kth")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts, failing = collections.Counter(), 0
    first, step = map(int, options.part.split("/"))
    for op in operators()[first::step]:
        if options.words and op.name.rpartition(".")[2] not in options.words:
            continue
        found = list(verdicts(op, one_call(op) if options.quick else many_calls(op, options.most)))
        counts.update(verdict for verdict, _ in found)
        problems = faults(op, found)
        failing += bool(problems)
        if options.refusals and op.name not in NO_RULE:
            problems += [f"refused: {text}" for verdict, text in found if verdict == "refused"]
        for problem in problems[:3]:
            print(f"{op.full_name}: {problem[:400]}", flush=True)
    print(", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common()))
    return bool(failing)


if __name__ == "__main__":
    sys.exit(main())
