"""Compiles unmodified PyTorch, Chainer and NumPy code to standard ONNX.

Import ch2o before chainer: it makes Chainer importable on today's NumPy.
"""

import importlib
from typing import TYPE_CHECKING

from ch2o import compat
from ch2o.errors import CompileError as CompileError
from ch2o.errors import InternalError as InternalError

if TYPE_CHECKING:
    from ch2o.backend.saving import save as save
    from ch2o.compile import compile_model as compile_model
    from ch2o.custom_rules import onnx_rule as onnx_rule
    from ch2o.testing.report import VerificationError as VerificationError
    from ch2o.testing.testcase import generate_testcase as generate_testcase
    from ch2o.testing.verification import verify as verify
    from ch2o.training import compile_gradients as compile_gradients
    from ch2o.training import compile_training_step as compile_training_step
    from ch2o.training import copy_weights as copy_weights

# Loaded on first use, so that commands that compile nothing start quickly.
_HOMES = {
    "VerificationError": "ch2o.testing.report",
    "compile_gradients": "ch2o.training",
    "compile_model": "ch2o.compile",
    "compile_training_step": "ch2o.training",
    "copy_weights": "ch2o.training",
    "generate_testcase": "ch2o.testing.testcase",
    "onnx_rule": "ch2o.custom_rules",
    "save": "ch2o.backend.saving",
    "verify": "ch2o.testing.verification",
}
__all__ = ["CompileError", "InternalError", *_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ch2o' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


compat.prepare_for_chainer()
