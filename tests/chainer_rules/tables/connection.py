import chainer.functions as F

from chainer_rules.table import Row, ints

ROUNDED = 1e-4  # onnxruntime convolves in float32 only
IMAGES = (
    [(2, 4, 7, 8), (6, 4, 3, 2), (6,)],
    [(1, 2, 5, 11), (3, 2, 2, 3), (3,)],
)
GROUPED = [(2, 4, 7, 8), (6, 2, 3, 2)], [(1, 2, 6, 5), (4, 1, 2, 2)]
UPWARD = [(2, 4, 3, 4), (4, 3, 3, 2), (3,)], [(1, 2, 5, 2), (2, 1, 4, 3), (1,)]


def convolutions(x, w, b):
    return (
        F.convolution_2d(x, w),
        F.convolution_2d(x, w, b, 2, 1),
        F.convolution_2d(x, w, b, (2, 3), (0, 2), cover_all=True),
        F.convolution_2d(x, w, b, 1, 2, dilate=(2, 1)),
        F.dilated_convolution_2d(x, w, b, 2, 1, 2, True),
    )


def deconvolutions(x, w, b):
    return (
        F.deconvolution_2d(x, w),
        F.deconvolution_2d(x, w, b, 2, 1),
        F.deconvolution_2d(x, w, b, (3, 1), (0, 1), dilate=(1, 2)),
        F.deconvolution_2d(x, w, None, 2, groups=2),
    )


ROWS = [
    Row(
        "F.linear",
        lambda x, w, b: (F.linear(x, w), F.linear(x, w, b)),
        [(2, 3), (4, 3), (4,)],
        [(0, 5), (1, 5), (1,)],
        failing=[[(2, 3), (4, 2), (4,)]],
    ),
    Row(
        "F.linear",
        lambda x, w, v: (F.linear(x, w), F.linear(x, v, n_batch_axes=2)),
        [(2, 3, 2, 2), (5, 12), (3, 4)],
        [(1, 2, 1, 3), (2, 6), (1, 3)],
        failing=[[(0, 3, 2, 2), (5, 12), (3, 4)]],
    ),
    Row(
        "F.bilinear",
        lambda a, b, w, *rest: (F.bilinear(a, b, w), F.bilinear(a, b, w, *rest)),
        [(2, 3), (2, 2, 2), (3, 4, 5), (3, 5), (4, 5), (5,)],
        [(1, 2), (1, 1, 3), (2, 3, 1), (2, 1), (3, 1), (1,)],
        dtypes=["float32"],
    ),
    Row(
        "F.embed_id",
        lambda x, w: (F.embed_id(x, w), F.embed_id(x, w, -1), F.embed_id(x, w, ignore_label=2)),
        [ints(-1, 5, 3, 4), (5, 3)],
        [ints(-1, 3, 1, 9), (3, 1)],
        [ints(0, 3, 0, 2), (3, 2)],
        failing=[[ints(5, 6, 1, 1), (5, 3)]],
    ),
    Row(
        "F.convolution_2d F.dilated_convolution_2d",
        convolutions,
        *IMAGES,
        failing=[[(1, 3, 5, 5), (3, 2, 2, 3), (3,)], [(1, 2, 1, 5), (3, 2, 3, 3), (3,)]],
        tolerance=ROUNDED,
    ),
    Row(
        "F.convolution_2d",
        lambda x, w: F.convolution_2d(x, w, stride=2, pad=x.shape[2] // 3, groups=2),
        *GROUPED,
        tolerance=ROUNDED,
    ),
    Row(
        "F.depthwise_convolution_2d",
        lambda x, w, b: F.depthwise_convolution_2d(x, w, b, 2, 1),
        [(2, 3, 5, 6), (2, 3, 3, 2), (6,)],
        [(1, 3, 4, 4), (1, 3, 2, 2), (3,)],
        pins=True,
        tolerance=ROUNDED,
    ),
    Row(
        "F.convolution_1d F.convolution_nd",
        lambda x, w, b: F.convolution_1d(x, w, b, 3, 1, True, 2),
        [(2, 3, 9), (4, 3, 2), (4,)],
        [(1, 1, 5), (2, 1, 3), (2,)],
        tolerance=ROUNDED,
    ),
    Row(
        "F.convolution_3d",
        lambda x, w: F.convolution_3d(x, w, None, (1, 2, 1), (0, 1, 1), groups=2),
        [(2, 4, 3, 5, 4), (2, 2, 2, 3, 2)],
        [(1, 2, 2, 2, 3), (4, 1, 1, 2, 3)],
        tolerance=ROUNDED,
    ),
    Row(
        "F.convolution_nd",
        lambda x, w: F.convolution_nd(x, w, pad=1, stride=2),
        [(2, 2, 3, 2, 4, 3), (3, 2, 2, 2, 1, 2)],
        [(1, 1, 2, 3, 2, 2), (1, 1, 1, 2, 2, 2)],
        tolerance=ROUNDED,
    ),
    Row("F.deconvolution_2d", deconvolutions, *UPWARD, tolerance=ROUNDED),
    Row(
        "F.deconvolution_2d",
        lambda x, w, b, height, pad: F.deconvolution_2d(x, w, b, 3, pad, (height, None)),
        [*UPWARD[0], 7, 1],
        [*UPWARD[0], 9, 1],
        [*UPWARD[1], 17, 0],
        failing=[[*UPWARD[0], 10, 1], [*UPWARD[0], 4, 1]],
        tolerance=ROUNDED,
    ),
    Row(
        "F.deconvolution_1d F.deconvolution_nd",
        lambda x, w, b: F.deconvolution_1d(x, w, b, 2, 1, dilate=2),
        [(2, 3, 4), (3, 2, 3), (2,)],
        [(1, 1, 2), (1, 4, 2), (4,)],
        tolerance=ROUNDED,
    ),
    Row(
        "F.deconvolution_3d",
        lambda x, w: F.deconvolution_3d(x, w, None, 2, 0, [2 * n + 1 for n in x.shape[2:]]),
        [(2, 2, 2, 3, 1), (2, 3, 2, 3, 2)],
        [(1, 1, 1, 2, 2), (1, 2, 3, 2, 2)],
        tolerance=ROUNDED,
    ),
    Row(
        "F.local_convolution_2d",
        lambda x, w, b: (F.local_convolution_2d(x, w), F.local_convolution_2d(x, w, b)),
        [(2, 3, 4, 5), (2, 3, 3, 3, 2, 3), (2, 3, 3)],
        [(1, 1, 3, 3), (4, 1, 2, 1, 3, 2), (4, 1, 2)],
    ),
    Row(
        "F.local_convolution_2d",
        lambda x, w: F.local_convolution_2d(x, w, stride=(2, 1)),
        [(2, 3, 6, 4), (2, 3, 3, 3, 2, 2)],
        [(1, 1, 5, 3), (1, 2, 1, 1, 3, 3)],
    ),
    Row(
        "F.deformable_convolution_2d_sampler",
        lambda x, offset, w, b: F.deformable_convolution_2d_sampler(x, offset, w, b, 2, 1),
        [(2, 3, 5, 6), (2, 12, 3, 3), (4, 3, 2, 3), (4,)],
        [(1, 2, 4, 4), (1, 8, 3, 3), (1, 2, 2, 2), (1,)],
        dtypes=["float32"],
    ),
    Row(
        "F.shift",
        lambda x: (F.shift(x), F.shift(x, (1, 3), 2), F.shift(x, (3, 1), (3, 1))),
        [(2, 11, 4, 5)],
        [(1, 20, 3, 2)],
        [(1, 9, 2, 2)],
    ),
    Row(
        "F.im2col",
        lambda x, k: (F.im2col(x, 2), F.im2col(x, (k, 2), 2, 1, True, (1, 2))),
        [(2, 3, 5, 6), 3],
        [(1, 1, 2, 3), 1],
        failing=[[(1, 1, 1, 3), 1]],
    ),
]
