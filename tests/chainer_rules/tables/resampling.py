import chainer.functions as F

from chainer_rules.table import Row, uniform

SIZES = [(1, 2, 3, 3), 6, 6], [(2, 1, 7, 5), 3, 8], [(1, 1, 4, 1), 1, 5], [(1, 1, 2, 6), 98, 74]
MODES = [{}, {"align_corners": False}, {"mode": "nearest"}]

ROWS = [
    Row(
        "F.resize_images",
        lambda x, *size: [F.resize_images(x, size, **mode) for mode in MODES],
        *SIZES,
        failing=[[(1, 1, 2, 2), 0, 3], [(1, 1, 2, 2), 3, -1]],
        dtypes=["float32"],
    ),
    Row(
        "F.resize_images",
        lambda x: [F.resize_images(x, (x.shape[2] * 2, x.shape[3]), **mode) for mode in MODES],
        [(1, 2, 3, 4)],
        [(2, 1, 1, 5)],
        dtypes=["float32"],
    ),
    Row(
        "F.spatial_transformer_grid",
        lambda theta, height: F.spatial_transformer_grid(theta, (height, 4)),
        [(2, 2, 3), 3],
        [(1, 2, 3), 1],
        pins=True,
    ),
    Row(
        "F.spatial_transformer_sampler",
        lambda x, grid: F.spatial_transformer_sampler(x, grid),
        [(2, 3, 4, 5), uniform(-1, 1, 2, 2, 3, 2)],
        [(1, 2, 3, 1), uniform(-3, 3, 1, 2, 5, 6)],
        pins=True,
    ),
]
