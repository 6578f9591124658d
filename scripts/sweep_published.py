"""Compile ten programs from PyPI as their authors wrote them, each behind a small model.

Each is called as its own manual shows, on three inputs of different sizes. Needs dtw,
ensemble-boxes, filterpy, kornia, librosa, nnAudio, python_speech_features, simdkalman, supervision
and ttach.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch_sweeps import compare, main, natively

Program = tuple[Callable[..., Any], list[list[Any]]]  # a function, and the arguments of its calls
CHECKS: dict[str, Callable[[], str]] = {}
_random = np.random.default_rng(0)
_VELOCITY, _POSITION = np.array([[1.0, 1], [0, 1]]), np.array([[1.0, 0]])


def using(module: str) -> Callable[[Callable[[ModuleType], Program]], None]:
    def check(build: Callable[[ModuleType], Program]) -> str:
        with natively():
            model, calls = build(importlib.import_module(module))
        return compare(model, calls)

    return lambda build: CHECKS.update({module.partition(".")[0]: functools.partial(check, build)})


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape)


def _detections(count: int) -> list[np.ndarray]:
    """Boxes that overlap, their scores and their classes."""
    corners = _random.choice([0.1, 0.5], (count, 2)) + _random.uniform(0, 0.08, (count, 2))
    return [np.hstack([corners, corners + 0.3]), _random.random(count), np.arange(count) % 2]


@using("python_speech_features")
def keyword_spotter(features: ModuleType) -> Program:
    weights = _normal(26, 4)

    def model(wave: np.ndarray) -> np.ndarray:
        cepstra = features.mfcc(wave, 16000)
        return np.hstack([cepstra, features.delta(cepstra, 2)]).mean(0) @ weights

    return model, [[_normal(n)] for n in (2000, 3333, 300)]


@using("librosa")
def sound_classifier(librosa: ModuleType) -> Program:
    weights = _normal(20, 4)

    def model(wave: np.ndarray) -> np.ndarray:
        mel = librosa.feature.melspectrogram(y=wave, sr=8000, n_fft=256, hop_length=64, n_mels=20)
        return librosa.power_to_db(mel, ref=np.max).T @ weights

    return model, [[_normal(n).astype(np.float32)] for n in (2000, 3333, 700)]


@using("nnAudio.features")
def music_tagger(features: ModuleType) -> Program:
    front = features.MelSpectrogram(sr=8000, n_fft=256, n_mels=20, hop_length=64, verbose=False)
    model = nn.Sequential(front, nn.Conv1d(20, 4, 3)).eval()
    return model, [[torch.randn(size)] for size in [(2, 2000), (1, 3333), (3, 700)]]


@using("kornia")
def edge_detector(kornia: ModuleType) -> Program:
    net = nn.Conv2d(3, 3, 1).eval()

    def model(images: torch.Tensor) -> Any:
        return kornia.filters.canny(net(images).sigmoid(), 0.02, 0.06)

    return model, [[torch.randn(size)] for size in [(2, 3, 12, 14), (1, 3, 20, 9), (3, 3, 8, 8)]]


@using("filterpy.kalman")
def tracker(kalman: ModuleType) -> Program:
    weights = _normal(3)

    def model(frames: np.ndarray) -> Any:
        track = kalman.KalmanFilter(dim_x=2, dim_z=1)
        track.F, track.H = _VELOCITY, _POSITION
        means, covariances, _, _ = track.batch_filter(frames @ weights)
        return track.rts_smoother(means, covariances)[:2]

    return model, [[_normal(n, 3)] for n in (6, 11, 1)]


@using("simdkalman")
def smoother(simdkalman: ModuleType) -> Program:
    weights = _normal(3)
    kalman = simdkalman.KalmanFilter(_VELOCITY, np.diag([0.1, 0.01]), _POSITION, 1.0)

    def model(series: np.ndarray) -> Any:
        smoothed = kalman.smooth(series @ weights)
        return smoothed.states.mean, smoothed.observations.cov

    calls = [[_normal(*shape, 3)] for shape in [(2, 6), (3, 11), (1, 4)]]
    calls[1][0][1, 4] = np.nan  # a missing observation
    return model, calls


@using("dtw")
def aligner(dtw: ModuleType) -> Program:
    weights = _normal(3, 2)

    def model(a: np.ndarray, b: np.ndarray) -> Any:
        distance, _, _, path = dtw.accelerated_dtw(a @ weights, b @ weights, "euclidean")
        return distance, path

    return model, [[_normal(m, 3), _normal(n, 3)] for m, n in [(5, 7), (9, 4), (2, 3)]]


@using("ensemble_boxes")
def box_fusion(ensemble: ModuleType) -> Program:
    def model(boxes: list[np.ndarray], scores: list[np.ndarray], labels: list[np.ndarray]) -> Any:
        return ensemble.weighted_boxes_fusion(boxes, scores, labels, iou_thr=0.5)

    pairs = [zip(_detections(m), _detections(n)) for m, n in [(5, 7), (9, 4), (1, 2)]]
    return model, [list(map(list, pair)) for pair in pairs]


@using("supervision")
def box_filter(supervision: ModuleType) -> Program:
    def model(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Any:
        found = supervision.Detections(xyxy=boxes * 640, confidence=scores, class_id=labels)
        kept = found[found.confidence > 0.2].with_nms(threshold=0.5)
        return kept.xyxy, kept.class_id

    return model, [_detections(n) for n in (12, 20, 1)]


@using("ttach")
def augmented_segmenter(ttach: ModuleType) -> Program:
    net = nn.Conv2d(3, 2, 3, padding=1)
    model = ttach.SegmentationTTAWrapper(net, ttach.aliases.d4_transform(), merge_mode="mean")
    return model.eval(), [[torch.randn(n, 3, side, side)] for n, side in [(2, 8), (1, 11), (3, 5)]]


if __name__ == "__main__":
    sys.exit(main(__doc__, CHECKS))
