"""The runtime's one exception, and onnxruntime's failures put in terms of the model's source."""

from __future__ import annotations

import re

_PREFIX = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ")
_FAILED_NODE = re.compile(r"while running (\w+) node\. Name:'(.*?)' Status Message: ", re.DOTALL)
_NODE_NAME = re.compile(r"(.*?)\|([^|]+:\d+)\|(.*)", re.DOTALL)
_CHECK = re.compile(r"(.*)\|\d+", re.DOTALL)
# Where in onnxruntime's C++ a failure arose: a path, a line and a function's signature.
_NATIVE_PLACE = re.compile(r"\S+\.(?:cc|h|cpp):\d+ (?:.*?\)(?: const)?(?: \[with .*?\])? |\S+ )")


class Error(Exception):
    """A compiled model failed to load or to run."""

    __module__ = "ch2o_runtime"


def split_node_name(name: str) -> tuple[str, str, str] | None:
    """A node's link path, its `file.py:line` and the rest; None if ch2o did not name the node."""
    match = _NODE_NAME.fullmatch(name)
    return (match[1], match[2], match[3]) if match else None


def explain(failure: Exception) -> str:
    """`file.py:line: cause`, from the innermost node that onnxruntime says has failed."""
    text = _PREFIX.sub("", str(failure))
    nodes = list(_FAILED_NODE.finditer(text))
    detail = _NATIVE_PLACE.sub("", text[nodes[-1].end() :] if nodes else text).strip()
    for node in reversed(nodes):
        if (parts := split_node_name(node[2])) is None:
            continue
        link, place, rest = parts
        if check := _CHECK.fullmatch(rest):
            return f"{place}: {check[1].removesuffix(': ')}"
        inside = f" in {link}" if link.strip("/") else ""
        return f"{place}: {nodes[-1][1]} failed{inside}: {detail}"
    return f"{nodes[-1][1]} node {nodes[-1][2]!r} failed: {detail}" if nodes else detail
