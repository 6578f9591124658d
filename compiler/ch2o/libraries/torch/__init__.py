"""Rules for PyTorch. Each module registers its own on import.

`torch.nn` and `torch.nn.functional` are compiled from their source. The rules stand where that
source ends, at the operators that are written in C++.
"""

from ch2o.libraries import import_modules

import_modules(__name__)
