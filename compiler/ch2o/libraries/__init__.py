"""Definitions of the functions that the interpreter cannot, or should not, compile from source."""

import importlib
import pkgutil
import sys


def load() -> None:
    """Register every library in use. A model of a framework has already imported it."""
    for name in ("python", "numpy", *(["chainer"] if "chainer" in sys.modules else [])):
        importlib.import_module(f"{__name__}.{name}")


def import_modules(package: str) -> None:
    for module in pkgutil.iter_modules(sys.modules[package].__path__):
        importlib.import_module(f"{package}.{module.name}")
