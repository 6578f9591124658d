"""The module system, views, indexing and promotion, against eager PyTorch."""

import copy

import ch2o
import ch2o_runtime

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, rnn

from support import assert_matches, op_types, refusal


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


def calls(*shapes):
    return [[torch.randn(shape)] for shape in shapes]


IMAGES = (2, 4, 9, 8), (1, 4, 6, 13)
ROWS = (2, 5, 4), (3, 1, 4)
LAYERS = {
    "Conv": (lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2, padding_mode="reflect"), IMAGES),
    "ConvTranspose": (lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), IMAGES),
    "BatchNormalization": (lambda: nn.BatchNorm2d(4), IMAGES),
    "InstanceNormalization": (lambda: nn.GroupNorm(2, 4), IMAGES),
    "LayerNormalization": (lambda: nn.LayerNorm(4), ROWS),
    "MaxPool": (lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGES),
    "AveragePool": (lambda: nn.AvgPool2d(3, 2, 1, True, count_include_pad=False), IMAGES),
    "GlobalAveragePool": (lambda: nn.AdaptiveAvgPool2d(1), IMAGES),
    "Resize": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), IMAGES),
    "LSTM": (lambda: nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True), ROWS),
    "GRU": (lambda: nn.GRU(4, 3, bias=False), ROWS),
    "RNN": (lambda: nn.RNN(4, 3, nonlinearity="relu", bidirectional=True), ROWS),
    "Gemm": (lambda: parametrizations.weight_norm(nn.Linear(4, 3)), [(2, 4), (5, 4)]),
    "MatMul": (lambda: parametrizations.spectral_norm(nn.Linear(4, 3)), ROWS),
    "Softmax": (lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), ROWS),
}


@pytest.mark.parametrize("op", LAYERS)
def test_a_layer_becomes_the_operator_that_runtimes_know(op):
    make, shapes = LAYERS[op]
    assert op in op_types(assert_matches(make().eval(), *calls(*shapes)))


def test_an_encoder_zeroes_its_padding_as_it_does_without_gradients():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2).eval()
    masks = [[[0, 0, 1], [0, 0, 0]], [[0, 1, 1], [0, 0, 1]], [[1, 0, 0], [0, 0, 0]]]
    inputs = [[torch.randn(2, 3, 4), torch.tensor(mask).bool()] for mask in masks]
    assert_matches(lambda x, mask: encoder(x, src_key_padding_mask=mask), *inputs)


def test_packed_sequences():
    gru = nn.GRU(4, 3, 2, bidirectional=True).eval()

    def encode(x, lengths):
        y, h = gru(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
        return rnn.pad_packed_sequence(y, padding_value=-1.0), h

    inputs = [(5, [2, 5, 3]), (4, [1, 3]), (2, [0, 2])]
    assert_matches(
        encode, *([torch.randn(n, len(each), 4), torch.tensor(each)] for n, each in inputs)
    )


def test_running_statistics_are_state_under_their_own_keys():
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3, momentum=None))
    proto = assert_matches(model, *calls((3, 4), (5, 4), (2, 4)), stateful=True, train=True)
    assert set(ch2o_runtime.load(proto).get_states()) == dict(model.named_buffers()).keys()
    assert {"0.weight", "1.bias"} <= {each.name for each in proto.graph.initializer}


def test_a_module_in_training_mode_gets_a_warning():
    with pytest.warns(UserWarning, match="eval"):
        ch2o.compile_model(nn.Sequential(nn.Dropout()), [torch.ones(3)])


@pytest.mark.parametrize("tie", [lambda weight: weight, nn.Parameter])
def test_tied_weights_are_stored_once(tie):
    model = nn.Sequential(nn.Embedding(500, 8), nn.Linear(8, 500, bias=False)).eval()
    model[1].weight = tie(model[0].weight)
    proto = assert_matches(model, [torch.tensor([[1, 2]])], [torch.tensor([[499], [-1]])])
    assert proto.ByteSize() < 1.5 * model[0].weight.nbytes


def test_hooks_see_and_replace_values():
    model, seen = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True)).eval(), []
    model.register_forward_pre_hook(lambda module, args: (args[0] + 1,))
    model[0].register_forward_hook(lambda module, args, output: seen.append(output))
    assert_matches(lambda x: (model(x), seen.pop()), *calls((2, 4), (3, 4)))


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.factor = 2
        return x * ctx.factor


def through_views(x):
    y = x.clone()
    for row in y:
        row += 1
    y.t()[0].mul_(2)
    y.chunk(2, 1)[0].view(len(y), -1).neg_()
    maybe_copy = y.t().contiguous()
    maybe_copy[0] = 9
    y.float().sub_(1)
    return y, maybe_copy


def reshaped_in_place(x):
    y = x.clone()
    alias = y
    y.unsqueeze_(0)
    alias += 1
    return alias, y.shape


def into_out(x):
    total, values, places = torch.empty(0), torch.empty(0), torch.empty(0, dtype=torch.long)
    torch.add(x, 1, out=total)
    torch.max(x, 1, out=(values, places))
    return total, values, places


def through_numpy(x):
    y = x.clone()
    y.numpy()[0] = 3
    return torch.from_numpy(np.asarray(y) * 2), y[np.array([0])]


PROGRAMS = [
    Doubling.apply,
    through_views,
    reshaped_in_place,
    into_out,
    through_numpy,
    lambda x: x[None].expand(3, -1, -1)[0, :, [0, 1]],
    lambda x: x[(x[:, 0] > 0).byte()],
    lambda x: x.gather(1, (x[:, :1] > 0).long() - 1),
    lambda x: (x.shape[1:] + (2,)).numel() + isinstance(x.size(), torch.Size),
    lambda x: (x + x.sum().double(), x.long() / 2, x.byte() + 300, x.long() * 0.5),
    lambda x: (x.max(1).values, x.median(0).indices, x.sum(axis=0, keepdims=True)),
    lambda x: torch.cat([torch.tensor([]), x.half()]),
    lambda x: x[:, :1].squeeze().sum(0),
    lambda x: [part.sum() for part in x.split(2)],
    lambda x: F.scaled_dot_product_attention(x, x, x, x[:, :1] > 0),
    lambda x: [isinstance(x, each) for each in (torch.FloatTensor, torch.autograd.Variable)],
    lambda x: (np.float64(2) * x, copy.copy(x), isinstance(x.long(), torch.FloatTensor)),
    lambda x: (x[0] if len(x) > 2 else x).unflatten(-1, (1, -1)).sum(),
    lambda x: x.long() // len(x[2:]),
    lambda x: (6 / x, 2**x, 7 // x, 1 - x, x == None),  # noqa: E711
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_where_pytorch_differs_from_numpy(program):
    first = torch.rand(3, 4) + 0.1
    assert_matches(program, [first], *calls((1, 4), (5, 2), (2, 6)))


def test_a_write_through_an_expanded_tensor_is_refused():
    def program(x):
        y = x[:1].clone().expand(3, -1)
        y[0] = 1
        return y

    assert "one element twice" in refusal(program, [torch.ones(2, 2)])


class Tagged(torch.Tensor):
    pass


def under_autocast(x):
    with torch.autocast("cpu"):
        return x @ x


@pytest.mark.parametrize(
    "model, x, words",
    [
        (nn.Linear(2, 2).bfloat16().eval(), torch.ones(2), "model.float()"),
        (torch.relu, torch.ones(2).bfloat16(), "model.float()"),
        (under_autocast, torch.ones(2), "autocast"),
        (lambda x: x * 2, torch.ones(2).to_sparse(), "sparse"),
        (lambda x: x.to_sparse(), torch.ones(2), "Sparse"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), torch.ones(2), "quantised"),
        (lambda x: x * 2, torch.ones(2).as_subclass(Tagged), "subclass"),
        (lambda x: torch.autograd.grad(x.sum(), x), torch.ones(2), "gradients"),
        (lambda x: x.cuda(), torch.ones(2), "CPU"),
        (nn.LazyLinear(2).eval(), torch.ones(2), "once"),
    ],
)
def test_what_is_left_out_is_refused_by_name(model, x, words):
    assert words in refusal(model, [x])


def test_gradients_and_training_steps_are_refused():
    model = nn.Linear(2, 1).eval()
    with pytest.raises(ch2o.CompileError, match="PyTorch"):
        ch2o.compile_gradients(model, [torch.ones(2)])
    with pytest.raises(ch2o.CompileError, match="PyTorch"):
        ch2o.compile_training_step(model, torch.optim.SGD(model.parameters()), [torch.ones(2)])


def test_a_buffer_that_is_made_anew_when_it_is_too_short():
    class Positions(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Buffer(torch.arange(3.0), persistent=False)

        def forward(self, x):
            if len(x) > len(self.table):
                self.table = nn.Buffer(torch.arange(len(x) + 2.0), persistent=False)
            return x + self.table[-len(x) :]

    assert_matches(Positions().eval(), *calls((2,), (5,), (6,), (9,)), stateful=True)


def test_an_axis_that_follows_a_rank_which_depends_on_the_run():
    def doubled(x):
        if x.sum() > 0:
            x = x[None]
        return torch.stack((x, -x), dim=x.dim()).flatten()

    assert_matches(doubled, [torch.ones(2, 3)], [-torch.rand(4, 2)])


@pytest.mark.parametrize("upper, left, unit", [(1, 1, 0), (0, 1, 1), (0, 0, 0), (1, 0, 1)])
def test_triangular_systems(upper, left, unit):
    options = {"upper": bool(upper), "left": bool(left), "unitriangular": bool(unit)}
    systems = [[torch.rand(2, 1, n, n) + 1, torch.randn(3, n, n)] for n in (3, 5, 1)]
    assert_matches(lambda a, b: torch.linalg.solve_triangular(a, b, **options), *systems)


def test_deep_copies_of_views_share_their_memory_with_each_other_alone():
    def model(x, read_sibling):
        x = x.clone()
        whole, row = copy.deepcopy([x, x[0]])
        row += 1
        return whole if read_sibling else row + x

    assert_matches(lambda x: model(x, False), *calls((2, 3), (4, 1)))
    assert "may share memory" in refusal(lambda x: model(x, True), [torch.ones(2, 3)])


def test_contiguous_gives_the_very_tensor_if_it_already_is():
    def model(x):
        x = x + 1
        x.tag = 3
        return hasattr(x.contiguous(), "tag"), x.t().contiguous().add_(1), x

    assert_matches(model, *calls((2, 3), (4, 1)))


def test_modules_are_converted_inside_the_call():
    kept = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).eval()

    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.arange(3.0))
            self.register_buffer("shift", torch.ones(3))
            self.register_buffer("count", torch.tensor(2))

    def model(x):
        made = Scale().to(x.double())
        return kept.to(x.device).float()(x), made.weight + 1, made.shift, made.count

    proto = assert_matches(model, (torch.randn(2, 3),), (torch.randn(5, 3),))
    assert len(proto.graph.input) == 1


@pytest.mark.parametrize(
    "dtype", [torch.int64, torch.int32, torch.int16, torch.uint8, torch.float16, torch.float64]
)
def test_the_median_of_nothing(dtype):
    values = torch.tensor([4, 1, 3, 2], dtype=dtype)
    assert_matches(lambda x: (x.median(), x.nanmedian()), *[(values[:n],) for n in (4, 0, 1)])


@pytest.mark.parametrize("order", [1, 2, torch.inf, "nuc"])
def test_the_norm_of_a_matrix_without_elements(order):
    shapes = (2, 3, 4), (2, 0, 3), (1, 3, 0), (1, 0, 0), (0, 2, 2)
    assert_matches(lambda x: torch.linalg.matrix_norm(x, order), *calls(*shapes))


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_only_the_batch_of_a_padded_input_may_be_empty(mode):
    shapes = (2, 3, 4), (0, 2, 3), (1, 0, 4), (1, 2, 0)
    assert_matches(lambda x: F.pad(x, (1, 1), mode), *calls(*shapes))


def test_a_negative_count_of_the_largest_fails_only_its_branch():
    assert_matches(lambda x: x.topk(-1)[0] if len(x) > 2 else x, *calls((2,), (3,), (1,)))
