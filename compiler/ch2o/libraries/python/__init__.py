"""Python's built-in types and functions, and the parts of its library that models use."""

from ch2o.libraries import import_modules

import_modules(__name__)
