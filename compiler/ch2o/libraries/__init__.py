"""Definitions of the functions that the interpreter cannot, or should not, compile from source."""

import importlib
import pkgutil
import sys


def load() -> None:
    """Register Python's own library, and that of each package that has been imported."""
    packages = [each.name for each in pkgutil.iter_modules(__path__) if sys.modules.get(each.name)]
    # The others build on the rules of Python and NumPy.
    for name in ("python", "numpy", *packages):
        importlib.import_module(f"{__name__}.{name}")


def import_modules(package: str) -> None:
    for module in pkgutil.iter_modules(sys.modules[package].__path__):
        importlib.import_module(f"{package}.{module.name}")
