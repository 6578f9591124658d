"""The smallest model of many chainercv2 families. Nets that amplify rounding get more tolerance."""

import ch2o  # noqa: F401  Chainer imports only after it
from ch2o.testing.samples import floats

import numpy as np
from chainercv2.model_provider import get_model

from zoo import Case, generate, image_calls


def imaging(name, size, other_size=None, tolerance=1e-4, **arguments):
    """Two calls with different batches; the second at `other_size` if the model allows one."""
    first, second = (1, 2) if len(name) % 2 else (2, 1)  # half the examples have a batch of one
    calls = image_calls((first, *size), (second, *(other_size or size)))
    return {name: Case(lambda: get_model(name, **arguments), calls, tolerance=tolerance)}


def speech_calls():
    """Padded mel spectrograms and their lengths."""
    return [(floats(len(ns), 64, max(ns) + 2), np.array(ns)) for ns in [(40, 27), (61,)]]


CASES = {
    **imaging("airnet50_1x64d_r16", (224, 224), (216, 200)),
    **imaging("alexnetb", (224, 224), (216, 200)),
    **imaging("bam_resnet18", (224, 224), (216, 200)),
    **imaging("bninception", (224, 224)),
    **imaging("centernet_resnet18_voc", (128, 96), (64, 128)),
    **imaging("cgnet_cityscapes", (96, 128), (128, 64), in_size=(96, 128), fixed_size=False),
    **imaging("condensenet74_c8_g8", (224, 224)),
    **imaging(
        "danet_resnetd50b_cityscapes",
        (96, 128),
        (128, 64),
        in_size=(96, 128),
        fixed_size=False,
        tolerance=0.001,
    ),
    **imaging("darknet53", (224, 224), (216, 200)),
    **imaging("densenet121", (224, 224), (226, 228)),
    **imaging("diapreresnet10", (224, 224), (216, 200)),
    **imaging("diaresnet10", (224, 224), (216, 200)),
    **imaging("dicenet_wd5", (224, 224), (216, 200)),
    **imaging("dla46xc", (224, 224)),
    **imaging("drnd22", (224, 224)),
    **imaging("efficientnet_edge_small_b", (224, 224), (216, 200)),
    **imaging("fbnet_cb", (224, 224), (216, 200)),
    **imaging("fdmobilenet_wd4", (224, 224), (216, 200)),
    **imaging("fpenet_cityscapes", (96, 128), (128, 64), in_size=(96, 128)),
    **imaging("hardnet39ds", (224, 224), (216, 200)),
    **imaging("igcv3_wd4", (224, 224), (216, 200)),
    **imaging("inceptionv3", (299, 299), (305, 301)),
    **imaging("lffd20x5s320v2_widerface", (160, 160), (192, 256)),
    **imaging("lwopenpose2d_mobilenet_cmupan_coco", (128, 96), (64, 128), tolerance=0.001),
    **imaging("mixnet_s", (224, 224), (216, 200)),
    **imaging("mobilenet_wd4", (224, 224), (216, 200)),
    **imaging("mobilenetb_wd4", (224, 224), (216, 200)),
    **imaging("mobilenetv3_small_w7d20", (224, 224), (216, 200)),
    **imaging("nin_cifar10", (32, 32), (30, 31)),
    **imaging("octresnet10_ad2", (224, 224)),
    **imaging("preresnet18_wd4", (224, 224), (216, 200)),
    **imaging("proxylessnas_mobile", (224, 224), (216, 200)),
    **imaging(
        "pspnet_resnetd50b_cityscapes",
        (96, 96),
        (96, 192),
        in_size=(96, 96),
        fixed_size=False,
        tolerance=0.001,
    ),
    **imaging("pyramidnet110_a48_cifar10", (32, 32)),
    **imaging("resattnet56", (224, 224)),
    **imaging("resnestabc14", (224, 224)),
    **imaging("resnet18_wd4", (224, 224), (216, 200)),
    **imaging("resnet10_cub", (224, 224), (216, 200)),
    **imaging("resnext14_32x2d", (224, 224), (216, 200)),
    **imaging("rir_cifar10", (32, 32), (30, 31)),
    **imaging("scnet50", (224, 224), (216, 200)),
    **imaging("senet16", (224, 224), (216, 200)),
    **imaging("sepreresnet20_cifar10", (32, 32), (30, 31)),
    **imaging("seresnet20_cifar10", (32, 32), (30, 31)),
    **imaging("seresnext50_32x4d", (224, 224), (216, 200)),
    **imaging("shakeshakeresnet20_2x16d_cifar10", (32, 32), (30, 31)),
    **imaging("shufflenet_g1_wd4", (224, 224), (216, 200)),
    **imaging("shufflenetv2b_wd2", (224, 224), (216, 200)),
    **imaging("simplepose_resnet18_coco", (128, 96), (64, 128), 1e-3, return_heatmap=True),
    **imaging("sknet50", (224, 224), (216, 200)),
    **imaging("spnasnet", (224, 224), (216, 200)),
    **imaging("sqnxt23_w1", (224, 224)),
    **imaging("wrn20_10_1bit_cifar10", (32, 32), (30, 31)),
    **imaging("xception", (299, 299), (305, 301)),
    "quartznet5x5_en_ls": Case(
        lambda: get_model("quartznet5x5_en_ls", from_audio=False), speech_calls
    ),
    "voca8flame": Case(
        lambda: get_model("voca8flame"),
        lambda: [(floats(n, 1, 16, 29), np.random.randint(8, size=n).astype("f")) for n in (3, 1)],
    ),
}
if np.lib.NumpyVersion(np.__version__) < "2.0.0":  # it takes `int` of a one-element array
    CASES["simplepose_keypoints"] = Case(
        lambda: get_model("simplepose_resnet18_coco"),
        image_calls((2, 128, 96), (1, 64, 128)),
        tolerance=1e-3,
    )

if __name__ == "__main__":
    generate(CASES)
