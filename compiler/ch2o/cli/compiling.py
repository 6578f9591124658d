"""The commands that run the compiler: `compile` and `testcase`."""

from __future__ import annotations

import argparse
import dataclasses
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import ch2o
from ch2o.cli import description, preparing, spec
from ch2o.cli.console import Failure, Outcome, UsageError, check_output, say, step
from ch2o.cli.inputs import Reader
from ch2o.compile import binding
from ch2o.pyvalue import PyValue
from ch2o.testing import layout
from ch2o.testing.comparison import is_array, is_numeric
from ch2o.testing.native import Arguments
from ch2o.testing.scripts import run_script
from ch2o.testing.verification import compile_graph

import numpy as np

_FOR_SPECS = "inputs weights prefix override dynamic fixed input_names output_names".split()


@dataclasses.dataclass
class _Subject:
    """The model with its weights, the calls to try it on, and the compiler's options."""

    model: PyValue
    calls: list[Arguments]
    settings: dict[str, PyValue]
    optimizer: PyValue = None


def compile_command(options: argparse.Namespace) -> Outcome:
    if options.wrt and not options.gradients:
        raise UsageError("--wrt goes with --gradients")
    backprop = options.gradients or options.optimizer is not None
    if backprop and options.quantize:
        raise UsageError("--quantize is for inference: it goes without --gradients and --optimizer")
    if options.train is None:
        options.train = backprop
    subject = _subject(options, options.output, options.optimizer)
    model, (inputs, *more_inputs), settings = subject.model, subject.calls, subject.settings
    with step("compiling"):
        if subject.optimizer is not None:
            graph = ch2o.compile_training_step(model, subject.optimizer, inputs, **settings)
        else:
            graph = compile_graph(
                model, inputs, backprop=backprop, **settings, **_given(options, "wrt")
            )
    summary = description.summarize(graph)
    lines = description.signature_lines(summary["signature"])

    report = None
    if options.verify:
        title, judged = "verification", graph
        with step("verifying"):
            if options.wrt or subject.optimizer is not None:  # `verify` has no answer for these
                title = "verification of the result and the parameters' gradients only"
                settings.pop("output_names", None)
                judged = ch2o.compile_gradients(model, inputs, **settings)
            report = ch2o.verify(
                model,
                inputs,
                judged,
                more_inputs=more_inputs,
                train=options.train,
                backprop=backprop,
                overrides=settings.get("overrides"),
                **_given(options, "tolerance"),
            )
        lines += description.section(title, str(report).splitlines())
    ok = report is None or report.ok
    if ok:
        with step("saving"):
            ch2o.save(graph, options.output)
        lines.append(f"wrote {options.output}: {description.size_line(summary)}")
    else:
        lines.append(f"verification failed, so {options.output} was not written")
    verification = None if report is None else report.to_dict()
    data = {"output": options.output if ok else None, **summary, "verification": verification}
    return Outcome("\n".join(lines), data, ok)


def testcase_command(options: argparse.Namespace) -> Outcome:
    checks = _given(options, "tolerance", "backprop", "stateful")
    if options.spec.lower().endswith(".py"):
        if given := _given(options, *_FOR_SPECS):
            raise UsageError(
                f"a script gives its own model and inputs, so it takes no {', '.join(given)}. "
                f"To compile a model in it, write {options.spec}:EXPRESSION"
            )
        if not os.path.isfile(options.spec):
            raise Failure(f"{options.spec}: no such file")
        with step(f"running {options.spec}"), spec.users_code(f"running {options.spec}"):
            folders = run_script(options.spec, options.output, **checks, **_settings(options))
        if not folders:
            raise Failure(f"{options.spec} generated no test case")
    else:
        subject = _subject(options, os.path.join(options.output, layout.MODEL))
        model, (inputs, *more_inputs), settings = subject.model, subject.calls, subject.settings
        with step("compiling and verifying"):
            settings |= {"output_dir": options.output, "more_inputs": more_inputs, **checks}
            folders = [ch2o.generate_testcase(model, inputs, **settings)]
    lines = [f"wrote {folder}" for folder in folders]
    return Outcome("\n".join(lines), {"cases": list(map(str, folders))})


def _given(options: argparse.Namespace, *names: str) -> dict[str, PyValue]:
    """Those of some options that the user gave. The library has the defaults of the others."""
    values = {name: getattr(options, name) for name in names}
    return {name: v for name, v in values.items() if v is not None and v is not False and v != []}


def _settings(options: argparse.Namespace) -> dict[str, PyValue]:
    names = "fixed", "input_names", "output_names", "opset", "target", "quantize"
    settings = _given(options, *names)
    if options.train is not None:
        settings["train"] = options.train
    if options.dynamic:
        settings["dynamic_axes"] = dict(options.dynamic)
    if not options.optimize:
        settings["optimize"] = False
    return settings


def _subject(options: argparse.Namespace, output: str, optimizer: str | None = None) -> _Subject:
    if options.prefix is not None and options.weights is None:
        raise UsageError("--prefix goes with --weights")
    place, expression = spec.split(options.spec)
    check_output(output, place, options.weights, *_shards(options.weights))
    np.random.seed(0)  # for the weights that are drawn on import, or when compiling
    with step("loading the model"):
        reader = Reader(namespace := spec.Namespace(place))
        given = [reader.call(texts) for texts in options.inputs or [[]]]
        model = namespace.model(expression, given[0].positional or given[0].named)
        overrides = {
            namespace.function(a): namespace.function(b) for a, b in options.override or ()
        }
    sources = [getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()]]
    check_output(output, *reader.files, *sources)
    if not callable(model):
        raise Failure(f"{options.spec} gives a {type(model).__name__}, which cannot be called")
    calls = [each.arguments(binding.signature_of(model)) for each in given]
    layers = preparing.outermost_layers(model)
    if options.weights is not None:
        preparing.load_weights(layers, options.weights, options.prefix)
    if not options.train:
        for framework, layer in layers:
            framework.set_evaluating(layer)

    settings = _settings(options) | ({"overrides": overrides} if overrides else {})
    if isinstance(calls[0], Mapping) and calls[0] and _takes_only_star_args(model):
        names = list(calls[0])
        say(f"the model takes *args, so it gets {', '.join(names)} by position")
        if all(is_array(value) or is_numeric(value) for value in calls[0].values()):
            settings.setdefault("input_names", names)
        if any(list(each) != list(calls[0]) for each in calls):
            raise UsageError(f"every call must give {', '.join(names)}, in that order")
        calls = [list(dict(each).values()) for each in calls]
    subject = _Subject(
        model, preparing.as_taken(model, layers, calls, bool(options.train)), settings
    )
    if optimizer is not None:
        subject.optimizer = preparing.optimizer_from(namespace.function(optimizer), layers)
    return subject


def _shards(weights: str | None) -> list[Path]:
    """The files beside an index of weights that it names."""
    if not (weights or "").endswith(".index.json"):
        return []
    text = (index := Path(str(weights))).read_bytes()
    return [path for path in index.parent.iterdir() if os.fsencode(f'"{path.name}"') in text]


def _takes_only_star_args(model: PyValue) -> bool:
    first = next(iter(binding.signature_of(model).parameters.values()), None)
    return first is not None and first.kind is first.VAR_POSITIONAL
