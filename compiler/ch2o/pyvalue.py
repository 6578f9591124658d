"""The one name for a value whose type only the user's program knows."""

from typing import Any, TypeAlias

# One of the user's own objects, or what stands for it while the model is evaluated.
PyValue: TypeAlias = Any
