"""Sequences and state."""

import math

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_cases import floats, generate, longs, shapes, tokens


class PackedBiLSTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(16, 6, padding_idx=0)
        self.lstm = nn.LSTM(6, 5, num_layers=2, bidirectional=True, batch_first=True, dropout=0.3)

    def forward(self, ids, lengths):
        packed = pack_padded_sequence(self.embed(ids), lengths.cpu(), True, enforce_sorted=False)
        out, (h, _) = self.lstm(packed)
        out, _ = pad_packed_sequence(out, batch_first=True)
        return out, torch.cat([h[-2], h[-1]], dim=1)


class HandWrittenRecurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.gates = nn.Linear(10, 12)
        self.norm = nn.LayerNorm(12)

    def forward(self, x):
        h = x.new_zeros(x.size(0), 6)
        outputs = x.new_empty(x.size(0), x.size(1), 6)
        for t in range(x.size(1)):
            keep, new = self.norm(self.gates(torch.cat([x[:, t], h], 1))).chunk(2, dim=1)
            h = torch.lerp(h, new.tanh(), keep.sigmoid())
            outputs[:, t] = h
        return outputs


class StreamingConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 3, 3, dilation=2)
        self.register_buffer("tail", torch.zeros(1, 2, 4))
        self.register_buffer("level", torch.ones(3))

    def forward(self, chunk):
        x = torch.cat([self.tail, chunk], dim=-1)
        self.tail = x[..., -4:].detach()
        y = self.conv(x)
        self.level.mul_(0.9).add_(y.abs().mean(dim=(0, 2)), alpha=0.1)
        return y / self.level[:, None]


class PreallocatedKVCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)
        self.register_buffer("keys", torch.zeros(16, 8), persistent=False)
        self.register_buffer("values", torch.zeros(16, 8), persistent=False)
        self.register_buffer("filled", torch.tensor(0), persistent=False)

    def forward(self, x):
        q, k, v = self.qkv(x).split(8, dim=-1)
        positions = self.filled + torch.arange(x.size(0))
        self.keys[positions] = k
        self.values.index_copy_(0, positions, v)
        self.filled += x.size(0)
        scores = q @ self.keys.T / math.sqrt(8)
        scores.masked_fill_(torch.arange(16) > positions[:, None], float("-inf"))
        return scores.softmax(-1) @ self.values


class TransformerEncoderWithPadding(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x, lengths):
        pad = torch.arange(x.size(1))[None] >= lengths[:, None]
        y = self.encoder(x, src_key_padding_mask=pad).masked_fill(pad[..., None], 0.0)
        return y.sum(1) / lengths[:, None]


if __name__ == "__main__":
    generate(
        PackedBiLSTM,
        lambda r: [
            (tokens(r, 3, 6), longs(4, 6, 2)),
            (tokens(r, 2, 9), longs(7, 3)),
            (tokens(r, 1, 2), longs(1)),
        ],
    )
    generate(HandWrittenRecurrence, shapes((2, 5, 4), (1, 9, 4), (3, 1, 4)))
    generate(
        StreamingConvolution, shapes((1, 2, 6), (1, 2, 1), (1, 2, 9), (1, 2, 3)), stateful=True
    )
    generate(PreallocatedKVCache, shapes((3, 8), (1, 8), (1, 8), (4, 8), (2, 8)), stateful=True)
    generate(
        TransformerEncoderWithPadding,
        lambda r: [
            (floats(r, 2, 5, 8), longs(5, 3)),
            (floats(r, 3, 9, 8), longs(2, 9, 4)),
            (floats(r, 1, 1, 8), longs(1)),
        ],
    )
