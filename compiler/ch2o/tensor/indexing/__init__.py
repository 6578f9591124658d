"""NumPy's basic, advanced and boolean indexing."""

from ch2o.tensor.indexing.parsing import is_basic, parts_of
from ch2o.tensor.indexing.reading import get_item
from ch2o.tensor.indexing.writing import set_item

__all__ = ["get_item", "is_basic", "parts_of", "set_item"]
