"""Statements and expressions. Importing a module here registers the nodes that it handles."""

from ch2o.interpreter.syntax import (  # noqa: F401
    assignment,
    comprehensions,
    definitions,
    expressions,
    generators,
    match,
    statements,
    try_with,
)
