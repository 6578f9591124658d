"""Runs the graphs that ch2o compiles. Needs only numpy and onnxruntime."""

from ch2o_runtime.errors import Error
from ch2o_runtime.model import Model, load

__all__ = ["Error", "Model", "load"]
