"""Recurrent layers and cells, and packed sequences.

A packed batch lists the rows that are present, step by step. It is unpacked to a padded one, which
ONNX's operators take together with each sequence's length.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ch2o.errors import Unsupported
from ch2o.graph.ir import INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.torch.activations import relu, sigmoid, tanh
from ch2o.libraries.torch.products import linear
from ch2o.libraries.torch.random import dropout as dropped
from ch2o.libraries.torch.rules import operator
from ch2o.libraries.torch.values import (
    Number,
    expect,
    expect_floats,
    expect_rank,
    expect_shape,
    filling,
)
from ch2o.tensor import Int, Tensor, TensorList, nn, ops, static
from ch2o.tensor.arrangement import Parts, swap_axes
from ch2o.tensor.indexing import get_item, set_item

_ANY_LAYOUT = Memory.FRESH_ANY_LAYOUT
# For each gate in ONNX's order, its place in PyTorch's.
_GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}


def _gates(x: Tensor, count: int, axis: int = -1) -> list[Tensor]:
    return ops.split(x, [ops.length(x, axis) // count] * count, axis)


def _expect_state(x: Tensor, state: Tensor, w_hh: Tensor) -> None:
    expect_shape(state, [ops.length(x, 0), ops.length(w_hh, 1)])


@operator("lstm_cell")
def lstm_cell(
    x: Tensor,
    hx: list[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
) -> list[Tensor]:
    h, c = hx
    _expect_state(x, h, w_hh)
    _expect_state(x, c, w_hh)
    i, f, g, o = _gates(linear(x, w_ih, b_ih) + linear(h, w_hh, b_hh), 4)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return [sigmoid(o) * tanh(c), c]


@operator("gru_cell")
def gru_cell(
    x: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None, b_hh: Tensor | None
) -> Tensor:
    _expect_state(x, hx, w_hh)
    (xr, xz, xn), (hr, hz, hn) = _gates(linear(x, w_ih, b_ih), 3), _gates(linear(hx, w_hh, b_hh), 3)
    new = tanh(xn + sigmoid(xr + hr) * hn)
    return new + sigmoid(xz + hz) * (hx - new)


def _plain_cell(
    is_relu: bool,
    x: Tensor,
    hx: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None,
    b_hh: Tensor | None,
) -> Tensor:
    _expect_state(x, hx, w_hh)
    return (relu if is_relu else tanh)(linear(x, w_ih, b_ih) + linear(hx, w_hh, b_hh))


operator("rnn_tanh_cell")(functools.partial(_plain_cell, False))
operator("rnn_relu_cell")(functools.partial(_plain_cell, True))


def _present(batch_sizes: Tensor) -> Tensor:
    """Whether each sequence has a row, as [step, sequence]."""
    return ops.arange(0, ops.take(batch_sizes, 0, 0)) < ops.unsqueeze(batch_sizes, 1)


def _padded(data: Tensor, present: Tensor, fill: Number) -> Tensor:
    empty = ops.full([*present.shape, *data.shape[1:]], filling(fill, data.dtype), data.dtype)
    return set_item(empty, present, data)


def _lengths(present: Tensor) -> Tensor:
    return ops.reduce("Sum", ops.cast(present, INT64), 0)


@operator("_pack_padded_sequence")
def pack(x: Tensor, lengths: Tensor, batch_first: bool) -> list[Tensor]:
    steps = swap_axes(x, 0, 1) if batch_first else x
    expect_shape(lengths, [ops.length(steps, 1)])
    expect(ops.reduce("Min", lengths > 0) & (x.size > 0), "all samples must have a positive length")
    expect(
        ops.reduce("Min", lengths[1:] <= lengths[:-1]), "`lengths` must be sorted, longest first"
    )
    longest = ops.take(lengths, 0, 0)
    expect(longest <= ops.length(steps, 0), "a length exceeds the padded sequence's")
    present = ops.unsqueeze(ops.arange(0, longest), 1) < lengths
    data = ops.gather_nd(steps, ops.transpose(ops.nonzero(present)))
    return [data, ops.reduce("Sum", ops.cast(present, INT64), 1)]


@operator("_pad_packed_sequence", memory=_ANY_LAYOUT)
def unpack(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, padding_value: Number, total_length: Int
) -> list[Tensor]:
    extra = ops.where(total_length > 0, total_length - batch_sizes.size, 0)
    expect(extra >= 0, "total_length is less than the length of the longest sequence")
    present = _present(ops.pad(batch_sizes, [(0, extra)]))
    y = _padded(data, present, padding_value)
    return [swap_axes(y, 0, 1) if batch_first else y, _lengths(present)]


@operator("pad_sequence")
def pad_sequence(
    sequences: Parts, batch_first: bool, padding_value: Number, padding_side: str
) -> Tensor:
    expect(padding_side in ("left", "right"), "padding_side must be 'left' or 'right'")
    if isinstance(sequences, TensorList):
        lengths, rows = sequences.sizes(0), sequences.concat(0)
    else:
        lengths = ops.int_vector(ops.length(each, 0) for each in sequences)
        rows = ops.concat([ops.cast(each, sequences[0].dtype) for each in sequences], 0)
    longest = ops.reduce("Max", lengths)
    steps = ops.arange(0, longest)
    present = (steps if padding_side == "right" else longest - 1 - steps) < ops.unsqueeze(
        lengths, 1
    )
    y = _padded(rows, present, padding_value)
    return y if batch_first else swap_axes(y, 0, 1)


def _stacked(op: str, directions: Sequence[Sequence[Tensor]], *positions: int) -> Tensor:
    """One of ONNX's operands: the parameters at these positions, with their gates reordered."""

    def reordered(parameter: Tensor) -> Tensor:
        gates = _gates(parameter, len(_GATES[op]), 0)
        return ops.concat([gates[i] for i in _GATES[op]], 0)

    return ops.stack(
        [ops.concat([reordered(own[i]) for i in positions], 0) for own in directions], 0
    )


def _layers(
    op: str,
    is_relu: bool,
    x: Tensor,
    hx: Tensor | list[Tensor],
    params: list[Tensor],
    has_biases: bool,
    num_layers: Int,
    dropout: Number,
    train: bool,
    bidirectional: bool,
    batch_first: bool = False,
    batch_sizes: Tensor | None = None,
) -> list[Tensor]:
    starts, layers = [hx] if isinstance(hx, Tensor) else list(hx), static(num_layers)
    ways, each = 1 + bidirectional, 2 + 2 * has_biases
    expect_floats(x, *starts, *params)
    if len(params) != layers * ways * each:
        raise Unsupported("an LSTM with `proj_size`", "Loop over an LSTMCell and a Linear instead.")
    present = None if batch_sizes is None else _present(batch_sizes)
    y = (swap_axes(x, 0, 1) if batch_first else x) if present is None else _padded(x, present, 0)
    expect_rank(y, 3)
    # onnxruntime's kernels abort the process on an empty batch. Checking `y` would copy it.
    empty = RuntimeError("a recurrent layer cannot take an empty input")
    starts[0] = ops.checked(starts[0], ops.length(y, 0) * ops.length(y, 1) > 0, empty)
    lengths = None if present is None else _lengths(present)
    activations = ["Relu"] * ways if is_relu else None
    resets_late = 1 if op == "GRU" else None
    finals = []
    for layer in range(layers):
        own = [params[i * each : (i + 1) * each] for i in range(layer * ways, (layer + 1) * ways)]
        states = [ops.slice_axis(start, 0, layer * ways, (layer + 1) * ways) for start in starts]
        weights = _stacked(op, own, 0), _stacked(op, own, 1)
        bias = _stacked(op, own, 2, 3) if has_biases else None
        y = dropped(y, dropout, train and layer > 0)
        y, *last = nn.recurrent(
            op,
            y,
            *weights,
            bias,
            lengths,
            states,
            never_empty=True,
            activations=activations,
            linear_before_reset=resets_late,
        )
        steps, _, batch, width = y.shape
        y = (
            ops.reshape(swap_axes(y, 1, 2), [steps, batch, ways * width])
            if ways > 1
            else ops.squeeze(y, 1)
        )
        finals.append(last)
    y = (swap_axes(y, 0, 1) if batch_first else y) if present is None else get_item(y, present)
    return [y, *(ops.concat(column, 0) for column in zip(*finals, strict=True))]


for _name, _op in ("lstm", "LSTM"), ("gru", "GRU"), ("rnn_tanh", "RNN"), ("rnn_relu", "RNN"):
    operator(_name, memory=_ANY_LAYOUT)(functools.partial(_layers, _op, _name == "rnn_relu"))
