"""Chainer's own vision models. Their pooling and Linear sizes allow little change of image size."""

import ch2o  # noqa: F401  Chainer imports only after it

import chainer
import chainer.links as L

from zoo import Case, generate, image_calls


class Layers(chainer.Chain):
    def __init__(self, model, names):
        super().__init__()
        self.names = names
        with self.init_scope():
            self.model = model

    def forward(self, x):
        return self.model(x, layers=self.names)


CASES = {
    "vgg16": Case(
        lambda: L.VGG16Layers(pretrained_model=None), image_calls((1, 224, 224), (2, 216, 200))
    ),
    "vgg19": Case(
        lambda: L.VGG19Layers(pretrained_model=None), image_calls((1, 224, 224), (1, 216, 200))
    ),
    "googlenet": Case(
        lambda: Layers(L.GoogLeNet(pretrained_model=None), ["prob", "pool5", "loss1_fc2"]),
        image_calls((2, 224, 224), (1, 224, 224)),
    ),
    "resnet50": Case(
        lambda: L.ResNet50Layers(pretrained_model=None), image_calls((2, 96, 96), (1, 130, 75))
    ),
    "resnet101": Case(
        lambda: L.ResNet101Layers(pretrained_model=None), image_calls((1, 64, 64), (2, 50, 75))
    ),
    "resnet152": Case(
        lambda: L.ResNet152Layers(pretrained_model=None), image_calls((1, 64, 64), (2, 50, 75))
    ),
    "resnet50_features": Case(
        lambda: Layers(L.ResNet50Layers(pretrained_model=None), ["res2", "res3"]),
        image_calls((1, 64, 64), (3, 47, 80)),
    ),
}

if __name__ == "__main__":
    generate(CASES)
