"""Whole programs of the kind that surround a network."""

from ch2o.testing.refusals import right_or_refused

import numpy as np
import pytest

from numpy_rules.samples import real, rows, table, whole
from support import assert_matches


def boxes(count):
    corners = np.abs(real(count, 2)) * 10
    return np.hstack([corners, corners + np.abs(real(count, 2)) * 10 + 1])


def image(height, width):
    return whole(height, width, 3, low=0, high=256, dtype="u1")


def anchors(height, width, stride=16, ratios=(0.5, 1, 2), scales=(2, 4)):
    base = np.zeros((len(ratios) * len(scales), 4), dtype=np.float32)
    for i, ratio in enumerate(ratios):
        for j, scale in enumerate(scales):
            h, w = stride * scale * np.sqrt(ratio), stride * scale / np.sqrt(ratio)
            base[i * len(scales) + j] = -h / 2, -w / 2, h / 2, w / 2
    xs, ys = np.meshgrid(np.arange(0, width * stride, stride), np.arange(height) * stride)
    shifts = np.stack((ys.ravel(), xs.ravel(), ys.ravel(), xs.ravel()), axis=1)
    return (base[None] + shifts[:, None]).reshape(-1, 4).astype(np.float32)


def decoded(priors, offsets):
    if priors.shape[0] == 0:
        return np.zeros((0, 4), dtype=offsets.dtype)
    sizes = priors[:, 2:] - priors[:, :2]
    result = np.empty_like(priors)
    result[:, :2] = priors[:, :2] + sizes * (0.5 + offsets[:, :2] * 0.1)
    result[:, 2:] = sizes * np.exp(np.minimum(offsets[:, 2:] * 0.2, np.log(1000 / 16)))
    result[:, :2] -= result[:, 2:] / 2
    result[:, 2:] += result[:, :2]
    np.clip(result[:, 0::2], 0, 12, out=result[:, 0::2])
    return result


def overlaps(a, b):
    top, bottom = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    shared = np.prod(bottom - top, axis=2) * (top < bottom).all(axis=2)
    areas = [np.prod(each[:, 2:] - each[:, :2], axis=1) for each in (a, b)]
    return shared / (areas[0][:, None] + areas[1] - shared)


def suppressed(candidates, scores):
    order, kept = scores.argsort()[::-1], []
    while order.size > 0:
        best = order[0]
        kept.append(best)
        overlap = overlaps(candidates[[best]], candidates[order[1:]])[0]
        order = order[np.where(overlap <= 0.3)[0] + 1]
    return np.array(kept, dtype=np.int32)


def softly_suppressed(candidates, scores):
    table = np.concatenate([candidates, scores[:, np.newaxis]], axis=1)
    for i in range(len(table)):
        best = i + np.argmax(table[i:, 4])
        table[[i, best]] = table[[best, i]]
        overlap = overlaps(table[i : i + 1, :4], table[i + 1 :, :4]).ravel()
        table[i + 1 :, 4] *= np.exp(-(overlap**2) / 0.5)
    return table[table[:, 4] > 0.05]


def resized(picture, size):
    height, width = picture.shape[:2]
    scale = size / max(height, width)
    shape = max(1, int(round(height * scale))), max(1, int(round(width * scale)))
    result = picture.astype(np.float32)
    for axis, (old, new) in enumerate(zip((height, width), shape)):
        places = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        low = np.floor(places).astype(np.intp)
        weight = np.expand_dims((places - low).astype(np.float32), (1, 2)[: 2 - axis])
        high = np.minimum(low + 1, old - 1)
        result = result.take(low, axis) * (1 - weight) + result.take(high, axis) * weight
    result = np.pad(result, [(0, size - shape[0]), (0, size - shape[1]), (0, 0)], mode="edge")
    result -= np.array([123.7, 116.3, 103.5], dtype=np.float32)
    return np.ascontiguousarray(result[..., ::-1].transpose(2, 0, 1))[np.newaxis] / 255.0


def equalized(picture, size):
    gray = np.dot(picture[..., :3], [0.299, 0.587, 0.114]).round().astype(np.uint8)
    counts = np.bincount(gray.ravel(), minlength=256).cumsum()
    return (counts * 255 // counts[-1]).astype(np.uint8)[gray][:size]


def beam_search(transitions, width):
    logs = transitions - np.logaddexp.reduce(transitions, axis=1, keepdims=True)
    paths, scores = np.ones((1, 1), np.int32), np.zeros(1, np.float32)
    for _ in range(6):
        totals = scores[:, None] + logs[paths[:, -1]]
        best = np.argsort(-totals, axis=None, kind="stable")[:width]
        beams, words = np.unravel_index(best, totals.shape)
        paths, scores = np.c_[paths[beams], words.astype(np.int32)], totals.flat[best]
        if (words == 0).all():
            break
    return paths, scores


def viterbi(transitions, steps):
    scores, pointers = transitions[0], []
    for t in range(steps):
        candidates = scores[:, None] + np.roll(transitions, t, axis=1)
        pointers.append(candidates.argmax(0))
        scores = candidates.max(0)
    path = [int(scores.argmax())]
    for back in reversed(pointers):
        path.append(int(back[path[-1]]))
    return np.array(path[::-1])


def nucleus(transitions, count):
    chances = np.exp(transitions - transitions.max(-1, keepdims=True))
    chances /= chances.sum(-1, keepdims=True)
    order = np.argsort(-chances)
    ranked = np.take_along_axis(chances, order, -1)
    ranked[(np.cumsum(ranked, -1) - ranked > 0.8) | (np.arange(len(order)) >= count)] = 0
    np.put_along_axis(chances, order, ranked, -1)
    return chances


def clustered(points, scores):
    centres = points[:2].copy()
    for _ in range(10):
        labels = np.linalg.norm(points[:, None] - centres, axis=-1).argmin(1)
        sums = np.zeros_like(centres)
        np.add.at(sums, labels, points)
        moved = sums / np.maximum(np.bincount(labels, minlength=2), 1)[:, None].astype("f4")
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, np.eye(2, dtype=np.float32)[labels]


def average_precision(candidates, scores):
    hits = (candidates[:, 0] > 5)[np.argsort(-scores)]
    precision = np.r_[0, np.cumsum(hits) / np.arange(1, len(hits) + 1), 0]
    recall = np.concatenate(([0], np.cumsum(hits) / max(hits.sum(), 1), [1]))
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    (steps,) = np.nonzero(np.diff(recall))
    return np.sum(np.diff(recall)[steps] * envelope[steps + 1])


def encoded_positions(length, width):
    angles = np.arange(length)[:, None] / np.power(10000, np.arange(0, 2 * width, 2) / (2 * width))
    table = np.zeros((length, 2 * width), "f")
    table[:, 0::2], table[:, 1::2] = np.sin(angles), np.cos(angles)
    return table, np.where(np.tri(length, dtype=bool), 0, -np.inf)


def padded_batch(sentences):
    lengths = np.array([len(words) for words in sentences])
    batch = np.full((len(sentences), lengths.max()), -1, np.int32)
    for row, words in zip(batch, sentences):
        row[: len(words)] = words
    return batch, np.arange(batch.shape[1]) < lengths[:, None], np.cumsum(lengths)[:-1]


@table(
    rows([(2, 3), (1, 1), (0, 4)], anchors, encoded_positions),
    rows([(boxes(n), real(n, 4)) for n in (3, 1, 0, 9)], decoded),
    rows(
        [(boxes(n), np.abs(real(n))) for n in (5, 2, 0, 30)],
        suppressed,
        softly_suppressed,
        clustered,
        average_precision,
    ),
    rows([(image(4, 6), 5), (image(9, 2), 12), (image(1, 1), 1)], resized, equalized),
    rows([(real(4, 4), 2), (real(7, 7), 5), (real(2, 2), 1)], beam_search, viterbi, nucleus),
    rows([([whole(n) for n in sizes],) for sizes in [(2, 3), (4,), (1, 0, 5), ()]], padded_batch),
)
def test_program(function, calls, tolerance):
    assert_matches(function, *calls, tolerance=tolerance)


@pytest.mark.parametrize(
    "function",
    [lambda i: np.diff(i, 0), lambda i: np.ix_(i)[0], lambda i: np.histogram([1], i)[1]],
)
def test_a_result_that_is_its_argument_sees_later_writes_or_is_refused(function):
    def model(i):
        result = function(i := i.copy())
        i += 1
        return result

    with right_or_refused(__file__):
        assert_matches(model, [np.arange(3)], [np.arange(5)])
