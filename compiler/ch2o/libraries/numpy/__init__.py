"""Rules for NumPy. Each module registers its own on import."""

from ch2o.libraries import import_modules

import_modules(__name__)
