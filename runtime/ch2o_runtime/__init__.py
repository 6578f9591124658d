"""Runs the graphs that ch2o compiles. Needs only numpy and onnxruntime."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it as it is imported

from ch2o_runtime.errors import Error
from ch2o_runtime.model import Model, load

__all__ = ["Error", "Model", "load"]
