"""Detection."""

import math

import torch
import torch.nn.functional as F
from torch_cases import boxes, floats, generate, shapes


def overlap(box, others):
    size = (torch.min(box[2:], others[:, 2:]) - torch.max(box[:2], others[:, :2])).clamp(min=0)
    shared = size[:, 0] * size[:, 1]
    areas = (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    return shared / ((box[2] - box[0]) * (box[3] - box[1]) + areas - shared)


def non_maximum_suppression(corners, scores, threshold: float):
    order = scores.argsort(descending=True)
    keep = []
    while order.numel() > 0:
        best, order = order[0], order[1:]
        keep.append(best)
        order = order[overlap(corners[best], corners[order]) <= threshold]
    return torch.stack(keep)


def detection_postprocess(anchors, deltas, logits):
    size = anchors[:, 2:] - anchors[:, :2]
    centre = anchors[:, :2] + 0.5 * size + 0.1 * deltas[:, :2] * size
    size = size * torch.exp(0.2 * deltas[:, 2:].clamp(max=math.log(1000.0 / 16)))
    corners = torch.cat([centre - size / 2, centre + size / 2], dim=1)
    corners[:, 0::2].clamp_(0, 32)
    corners[:, 1::2].clamp_(0, 36)
    found = []
    for label in range(logits.shape[1]):
        scores = logits[:, label].sigmoid()
        mask = scores > 0.6
        if not mask.any():
            continue
        kept = non_maximum_suppression(corners[mask], scores[mask], 0.4)
        column = torch.full((len(kept), 1), float(label))
        found.append(torch.cat([corners[mask][kept], scores[mask][kept, None], column], dim=1))
    rows = torch.cat(found) if len(found) > 0 else corners.new_zeros((0, 6))
    return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].long()}


def heatmap_peaks(heat):
    peaks = (F.max_pool2d(heat, 3, stride=1, padding=1) == heat) & (heat > 0.5)
    label, y, x = torch.where(peaks)
    scores, order = heat[label, y, x].sort(descending=True)
    return torch.stack([label, y, x], dim=1)[order][:6], scores[:6]


if __name__ == "__main__":
    generate(
        non_maximum_suppression,
        lambda r: [
            (boxes(r, n), floats(r, n), t) for n, t in [(8, 0.3), (25, 0.2), (1, 0.5), (8, 0.1)]
        ],
    )
    generate(
        detection_postprocess,
        lambda r: [
            (boxes(r, n), floats(r, n, 4), floats(r, n, 3) + shift)
            for n, shift in [(10, 0), (24, 0), (6, -9), (3, 1)]
        ],
    )
    generate(heatmap_peaks, shapes((2, 8, 9), (3, 13, 6), (1, 4, 4)))
