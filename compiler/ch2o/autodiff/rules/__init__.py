"""The derivatives of ONNX operators. Where one has a choice, as at a tie, it is Chainer's."""

from ch2o.autodiff.rules import elementwise, layers, movement, products, reductions, sequences

__all__ = ["elementwise", "layers", "movement", "products", "reductions", "sequences"]
