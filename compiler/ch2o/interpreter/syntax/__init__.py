"""Statements and expressions. Importing a module here registers the nodes that it handles."""

from ch2o.interpreter.syntax import (  # noqa: F401
    assignment,
    comprehensions,
    definitions,
    expressions,
    match,
    nodes,
    statements,
    try_with,
)

import gast

nodes.handles(gast.Try)(try_with.run_try)
nodes.handles(gast.With)(try_with.run_with)
