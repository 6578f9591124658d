"""Special functions, composed in float64 of the elementary operators."""

from ch2o.tensor.special.gamma import digamma, lgamma, polygamma, zeta
from ch2o.tensor.special.gaussian import erf, erfc, erfcinv, erfcx, erfinv, log_ndtr, ndtr, ndtri

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "lgamma",
    "log_ndtr",
    "ndtr",
    "ndtri",
    "polygamma",
    "zeta",
]
