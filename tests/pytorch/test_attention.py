"""Attention whose heads share keys and values, as in most language models."""

import torch
import torch.nn.functional as F

from support import assert_matches, nodes


def heads(batch, counts, rows, seen):
    generator = torch.Generator().manual_seed(batch + rows)
    shapes = [(batch, n, length, 4) for n, length in zip(counts, (rows, seen, seen))]
    return [torch.randn(shape, generator=generator) for shape in shapes]


CALLS = [
    heads(2, (6, 2, 2), 3, 5),
    heads(1, (4, 1, 2), 1, 7),
    heads(3, (2, 2, 2), 4, 4),
    heads(0, (4, 2, 2), 2, 3),
    heads(2, (3, 2, 2), 2, 3),  # PyTorch raises
]


def grouped(q, k, v):
    mask = k[:, :1, None, :, 0] > -0.5
    return (
        F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True),
        F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
    )


def repeated_on_some_runs(q, k, v):
    mask, options = None, {"enable_gqa": True}
    if q.shape[2] > 2:
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        mask, options = k[:, :, None, :, 0], {}
    return F.scaled_dot_product_attention(q, k, v, mask, **options)


def test_shared_keys_are_not_copied():
    graph = nodes(assert_matches(grouped, *CALLS))
    makers = {node.output[0]: node.op_type for node in graph}
    expanded = [makers.get(node.input[0]) for node in graph if node.op_type == "Expand"]
    assert expanded == ["Cast"]  # of one column of the mask


def test_a_row_that_sees_nothing_gives_zeros_but_keeps_nan():
    def attend(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask)

    mask = torch.tensor([[False] * 3, [True, False, True]])
    calls = [[*heads(1, (2, 2, 2), 2, 3), mask] for _ in range(4)]
    for position, call in enumerate(calls[1:]):
        call[position][0, 0, 0, 0] = torch.nan
    for opset in 18, 23:
        assert_matches(attend, *calls, opset=opset)


def test_a_mask_broadcasts_to_the_scores_but_not_beyond():
    def attend(q, k, mask):
        return F.scaled_dot_product_attention(q, k, k, mask)

    def call(batch, rows, keys, *mask):
        return torch.rand(batch, 2, rows, 4), torch.rand(keys, 2, 5, 4), torch.rand(*mask, 5)

    calls = [call(2, 3, 2, 2, 2, 3), call(1, 3, 2, 2, 1, 1), call(2, 1, 1, 1, 2, 1)]
    calls += [call(1, 3, 1, 3, 1, 3), call(1, 1, 1, 1, 1, 3)]  # PyTorch raises
    for options in {}, {"opset": 23}, {"target": "portable"}:
        assert_matches(attend, *calls, **options)


def test_each_path_attends_to_its_own_keys():
    assert_matches(repeated_on_some_runs, *CALLS)
