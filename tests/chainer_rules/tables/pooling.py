import functools

import chainer.functions as F
import numpy as np

from chainer_rules.table import Argument, Row, ints, uniform, values

IMAGES = [uniform(-9, -1, 2, 2, 8, 8)], [(1, 3, 7, 9)], [(1, 1, 3, 4)], [(2, 1, 5, 6)]
LINES = [(2, 3, 9)], [(1, 1, 4)]
VOLUMES = [(1, 2, 4, 5, 3)], [(2, 1, 3, 3, 6)]
WINDOWS = [(2, 2, 7, 8), 3, 2, 1], [(1, 1, 5, 4), 2, 3, 0], [(1, 2, 2, 3), 1, 2, 1]
IN_FLOAT32 = ["float32"]  # all that Chainer takes


def max_poolings(x):
    return (
        F.max_pooling_2d(x, 2),
        F.max_pooling_2d(x, 3, 2, 1),
        F.max_pooling_2d(x, (3, 2), (1, 2), (0, 1), cover_all=False),
        F.max_pooling_2d(x, 2, 2, 1),
        F.max_pooling_2d(x, 1, 2),
    )


def pools_of_padded(x):
    """onnxruntime folds a Pad into the pooling after it."""
    wide = F.pad(x, ((0, 0), (0, 0), (1, 0), (1, 2)), "constant")
    tall = F.pad(x, ((0, 0), (0, 0), (2, 2), (0, 0)), "constant")
    return F.max_pooling_2d(wide, 3, 2, cover_all=False), F.average_pooling_2d(tall, 2)


def unpoolings(x):
    return (
        F.unpooling_2d(x, 2),
        F.unpooling_2d(x, 2, cover_all=False),
        F.unpooling_2d(x, 3, 2, 1, cover_all=False),
        F.unpooling_2d(x, (2, 3), (3, 1)),
        F.unpooling_2d(x, 2, outsize=(2 * x.shape[2] + 1, 2 * x.shape[3]), cover_all=False),
    )


def pool_and_upsample(x):
    results = []
    for window in [(2, 2, 0), (3, 2, 1)]:
        y, places = F.max_pooling_2d(x, *window, return_indices=True)
        results += [places, F.upsampling_2d(y, places, *window, outsize=x.shape[2:])]
    return results


def boxes(count):
    """(top, left, bottom, right), some of them outside the image or inside out."""

    def make(r, dtype):
        corners = r.uniform(-4, 12, (count, 2))
        return np.hstack([corners, corners + r.uniform(-1, 14, (count, 2))]).astype(dtype)

    return Argument(make)


REGIONS = (
    [(2, 2, 7, 9), boxes(5), ints(0, 2, 5)],
    [(3, 1, 12, 5), boxes(9), ints(-1, 3, 9)],
    [(1, 2, 3, 3), boxes(0), ints(0, 1, 0)],
)
MISSING_IMAGE = [[(1, 1, 9, 9), values([0, 0, 5, 5]), ints(1, 2, 1)]]


on_regions = functools.partial(Row, pins=True)  # a box has four corners


def alignments(function):
    return lambda *args: (
        function(*args, (2, 3), 0.6),
        function(*args, 2, 1, 2),
        function(*args, 2, 0.5, (None, 3)),
    )


ROWS = [
    Row("F.max_pooling_2d F.max_pooling_nd", max_poolings, *IMAGES),
    Row("F.max_pooling_2d F.average_pooling_2d", pools_of_padded, *IMAGES),
    Row("F.max_pooling_1d", lambda x: F.max_pooling_1d(x, 3, 2, 1), *LINES),
    Row("F.max_pooling_3d", lambda x: F.max_pooling_3d(x, (2, 3, 2), 2), *VOLUMES),
    Row(
        "F.max_pooling_nd F.average_pooling_nd",
        lambda x: (F.max_pooling_nd(x, 2), F.average_pooling_nd(x, 2, 1, 1)),
        [(1, 2, 2, 3, 4, 2)],
        [(2, 1, 3, 2, 2, 3)],
    ),
    Row(
        "F.max_pooling_2d F.average_pooling_2d",
        lambda x, *window: (F.max_pooling_2d(x, *window), F.average_pooling_2d(x, *window)),
        *WINDOWS,
        failing=[[(1, 1, 2, 2), 5, 1, 0], [(1, 1, 4, 4), 2, 0, 0]],
    ),
    Row(
        "F.average_pooling_2d F.max_pooling_2d",
        lambda x: (
            F.average_pooling_2d(x, x.shape[2:]),
            F.max_pooling_2d(x, x.shape[2:]),
            F.average_pooling_2d(x, (1, x.shape[3])),
            F.max_pooling_2d(x, (x.shape[2], 2)),
        ),
        *IMAGES,
    ),
    Row(
        "F.average_pooling_2d",
        lambda x: [F.average_pooling_2d(x, *w) for w in [(2,), (3, 2, 1), ((2, 3), 1, (2, 0))]],
        *IMAGES,
    ),
    Row(
        "F.average_pooling_1d F.average_pooling_nd",
        lambda x: (F.average_pooling_1d(x, 3, 2, 1), F.average_pooling_1d(x, 3, 2, 1, None)),
        *LINES,
    ),
    Row("F.average_pooling_3d", lambda x: F.average_pooling_3d(x, 3, 2, (1, 0, 2), None), *VOLUMES),
    Row(
        "F.spatial_pyramid_pooling_2d",
        lambda x: F.spatial_pyramid_pooling_2d(x, 3, "max"),
        [(2, 2, 8, 8)],
        [(1, 3, 7, 13)],
    ),
    Row("F.unpooling_2d", unpoolings, *IMAGES),
    Row(
        "F.unpooling_2d",
        lambda x, *window: F.unpooling_2d(x, *window, cover_all=False),
        *WINDOWS[:2],
        [(1, 1, 4, 5), 2, 2, 2],
    ),
    Row("F.unpooling_1d F.unpooling_nd", lambda x: F.unpooling_1d(x, 3, 2, 1), *LINES),
    Row("F.unpooling_3d", lambda x: (F.unpooling_3d(x, 2), F.unpooling_3d(x, 2, 1)), *VOLUMES),
    Row("F.upsampling_2d F.max_pooling_2d", pool_and_upsample, *IMAGES),
    on_regions(
        "F.roi_pooling_2d",
        lambda x, rois: (F.roi_pooling_2d(x, rois, 2, 3, 0.5), F.roi_pooling_2d(x, rois, 7, 7, 1)),
        [(2, 2, 6, 8), values([0, 1, 1, 6, 6], [1, 5, 3, 15, 9], [1, 30, 2, 40, 3])],
        [(1, 1, 64, 3), values([0, 0, 0, 2, 28], [0, -3, 2, 1, 58], [0, 2, 2, 1, 1])],
    ),
    on_regions(
        "F.roi_max_pooling_2d",
        lambda *args: (F.roi_max_pooling_2d(*args, (2, 3), 0.6), F.roi_max_pooling_2d(*args, 4, 1)),
        *REGIONS,
        failing=MISSING_IMAGE,
    ),
    on_regions(
        "F.roi_average_pooling_2d",
        lambda x, rois, images: F.roi_average_pooling_2d(x, rois, images, (3, 2), 0.7),
        *REGIONS,
        failing=MISSING_IMAGE,
    ),
    on_regions("F.roi_max_align_2d", alignments(F.roi_max_align_2d), *REGIONS, dtypes=IN_FLOAT32),
    on_regions(
        "F.roi_average_align_2d",
        alignments(F.roi_average_align_2d),
        *REGIONS,
        failing=MISSING_IMAGE,
        dtypes=IN_FLOAT32,
    ),
]
