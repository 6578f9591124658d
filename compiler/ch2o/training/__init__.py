"""Compiles gradients and whole training steps."""

from ch2o.training.gradients import compile_gradients
from ch2o.training.step import compile_training_step
from ch2o.training.weights import copy_weights

__all__ = ["compile_gradients", "compile_training_step", "copy_weights"]
