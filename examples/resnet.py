"""ResNet-18 in plain Chainer: one graph from a photograph of any size to its five best classes."""

import argparse
import json
import sys
from pathlib import Path

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # its configuration lists ImageNet's classes
SIDE, CROP = 224, 0.95
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def resampling(size, scale):
    """Weights that take the central SIDE pixels from `size`, each as wide as `scale` of them."""
    centres = (np.arange(SIDE) - (SIDE - 1) / 2) * scale + (size - 1) / 2
    distances = np.abs(np.arange(size) - centres[:, None]) / max(scale, 1.0)
    weights = np.maximum(1 - distances, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def preprocess(image):
    height, width, _ = image.shape
    scale = min(height, width) * CROP / SIDE
    channels = ((image.astype(np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)
    return resampling(height, scale) @ channels @ resampling(width, scale).T


def convolution(inputs, outputs, size, stride):
    return L.Convolution2D(inputs, outputs, size, stride, size // 2, nobias=True)


def normalization(size):
    return L.BatchNormalization(size, eps=1e-5)


class Block(chainer.Chain):
    def __init__(self, inputs, outputs):
        super().__init__()
        with self.init_scope():
            self.conv1 = convolution(inputs, outputs, 3, outputs // inputs)
            self.bn1 = normalization(outputs)
            self.conv2 = convolution(outputs, outputs, 3, 1)
            self.bn2 = normalization(outputs)
            if inputs != outputs:
                self.downsample = chainer.Sequential(
                    convolution(inputs, outputs, 1, 2), normalization(outputs)
                )

    def forward(self, x):
        h = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(h + (self.downsample(x) if hasattr(self, "downsample") else x))


class ResNet18(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv1 = convolution(3, 64, 7, 2)
            self.bn1 = normalization(64)
            for i, width in enumerate([64, 128, 256, 512]):
                blocks = Block(max(width // 2, 64), width), Block(width, width)
                setattr(self, f"layer{i + 1}", chainer.Sequential(*blocks))
            self.fc = L.Linear(512, 1000)

    def forward(self, x):
        h = F.max_pooling_2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1, cover_all=False)
        for i in range(1, 5):
            h = self[f"layer{i}"](h)
        return self.fc(F.average_pooling_2d(h, h.shape[2:]))

    def classify(self, image):
        """From uint8[height, width, 3] to five classes and their probabilities."""
        probabilities = F.softmax(self(preprocess(image)[None])).array[0]
        best = np.argsort(-probabilities, kind="stable")[:5]
        return best, probabilities[best]


def load_weights(model, tensors):
    """From timm's names."""
    names = {"W": "weight", "gamma": "weight", "b": "bias", "beta": "bias"}
    for path, parameter in model.namedparams():
        *link, name = path[1:].split("/")
        parameter.array[...] = tensors[".".join([*link, names[name]])]
    for path, link in model.namedlinks():
        if isinstance(link, L.BatchNormalization):
            link.avg_mean[...] = tensors[f"{path[1:].replace('/', '.')}.running_mean"]
            link.avg_var[...] = tensors[f"{path[1:].replace('/', '.')}.running_var"]


def pretrained():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    model = ResNet18()
    load_weights(model, load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    config = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())
    return model, {int(number): name for number, name in config["id2label"].items()}


def photographs(paths):
    """Each as a title and pixels. With no paths, Matplotlib's sample at three sizes."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image, ImageOps

    for path in paths:
        yield path, np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    if not paths:
        sample = Image.open(get_sample_data("grace_hopper.jpg"))
        for size in sample.size, (171, 200), (1280, 1500):
            yield "grace_hopper.jpg", np.asarray(sample.resize(size))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*", help="image files (default: a sample portrait)")
    parser.add_argument("-o", "--output", default="out/resnet18.onnx")
    options = parser.parse_args()

    model, names = pretrained()
    ch2o.save(ch2o.compile_model(model.classify, [np.zeros((8, 8, 3), np.uint8)]), options.output)
    print(f"Compiled ResNet18.classify from an image of 8 x 8, into {options.output}")

    compiled, matches = ch2o_runtime.load(options.output), []
    for title, image in photographs(options.images):
        best, probabilities = compiled(image)
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            wanted, wanted_probabilities = model.classify(image)
        error = np.abs(probabilities - wanted_probabilities).max()
        matches.append(np.array_equal(best, wanted) and error < 1e-4)
        verdict = "as in Chainer" if matches[-1] else "NOT as in Chainer"
        print(f"\n{title}, {image.shape[1]} x {image.shape[0]}: {verdict}, within {error:.0e}")
        for number, probability in zip(best, probabilities):
            print(f"  {probability:6.1%}  {names[number]}")
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main())
