"""The two source roots. All other metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=find_packages("compiler") + find_packages("runtime"),
    package_dir={"ch2o": "compiler/ch2o", "ch2o_runtime": "runtime/ch2o_runtime"},
    package_data={"ch2o": ["py.typed"], "ch2o_runtime": ["py.typed"]},
)
