"""Definitions of the functions that the interpreter cannot, or should not, compile from source."""

import importlib
import pkgutil
import sys


def load() -> bool:
    """Register Python's library, and that of each imported package. Tell whether any is new."""
    packages = [each.name for each in pkgutil.iter_modules(__path__) if sys.modules.get(each.name)]
    # The others build on the rules of Python and NumPy.
    modules = [f"{__name__}.{name}" for name in ("python", "numpy", *packages)]
    is_new = any(module not in sys.modules for module in modules)
    for module in modules:
        importlib.import_module(module)
    return is_new


def import_modules(package: str) -> None:
    for module in pkgutil.iter_modules(sys.modules[package].__path__):
        importlib.import_module(f"{package}.{module.name}")
