"""Lowers a graph for the portable target, and says in the signature how to call it then."""

from __future__ import annotations

from collections.abc import Iterable

from ch2o.backend.portable import make_portable
from ch2o.backend.portable.lists import has_lengths
from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import unique
from ch2o.graph.ir import Type
from ch2o_runtime.signature import ListEntry, Signature


class Portable:
    """Making one lowers the graph. If there are `failures`, its last output is the status."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._graph, self._taken = evaluation.builder.graph, evaluation.inputs.taken
        self._inputs = [(str(value.name), value.type) for value in self._graph.inputs]
        # A state's output is declared as its input is, so that a client can feed one to the other.
        self._results = [value.type for value in self._graph.outputs[: len(evaluation.outputs)]]
        self._results += [state.input.type for state in evaluation.states]
        self._lists: list[ListEntry] = []
        self.failures = make_portable(self._graph, self._results)

    def declare(self, described: Signature, outputs: list[str]) -> list[str]:
        """Name the sizes of each list, complete the signature, and give the outputs' names."""
        self._taken.update(outputs)
        for value, name in zip(self._graph.inputs, self._named(self._inputs), strict=True):
            value.name = name
        names = self._named(zip(outputs, self._results, strict=True))
        if self._lists or self.failures:
            described.update({"version": 2, "lists": self._lists, "failures": self.failures})
        return names

    def _named(self, declared: Iterable[tuple[str, Type]]) -> list[str]:
        names = []
        for name, of in declared:
            names.append(name)
            if of.sequence:
                self._lists.append(entry := _entry(name, of, self._taken))
                names.append(entry["sizes"])
        return names


def _entry(name: str, of: Type, taken: set[str]) -> ListEntry:
    return {
        "kind": "sequence",
        "name": name,
        "dtype": of.dtype.name,
        "shape": [dim if isinstance(dim, int) else None for dim in of.shape],
        "form": "lengths" if has_lengths(of) else "shapes",
        "sizes": unique(f"{name}.lengths" if has_lengths(of) else f"{name}.shapes", taken),
    }
