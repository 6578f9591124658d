"""The commands that run the compiler: `compile` and `testcase`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping

import ch2o
from ch2o.cli import description, preparing, spec
from ch2o.cli.console import Failure, Outcome, UsageError, check_output, say, step
from ch2o.cli.inputs import parse_call
from ch2o.compile import binding
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import is_array, is_numeric
from ch2o.testing.native import Arguments
from ch2o.testing.scripts import run_script

import numpy as np

_FOR_SPECS = ["inputs", "weights", "prefix", "dynamic", "fixed", "input_names", "output_names"]


def compile_command(options: argparse.Namespace) -> Outcome:
    check_output(options.output, options.weights, spec.split(options.spec)[0])
    model, (inputs, *more_inputs), settings = _subject(options)
    with step("compiling"):
        graph = ch2o.compile_model(model, inputs, **settings)
    summary = description.summarize(graph)
    lines = description.signature_lines(summary["signature"])

    report = None
    if options.verify:
        with step("verifying"):
            report = ch2o.verify(
                model,
                inputs,
                graph,
                more_inputs=more_inputs,
                train=options.train,
                **_given(options, "tolerance"),
            )
        lines += description.section("verification", str(report).splitlines())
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
        model, (inputs, *more_inputs), settings = _subject(options)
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
    settings = _given(options, "fixed", "input_names", "output_names", "opset", "target", "train")
    if options.dynamic:
        settings["dynamic_axes"] = dict(options.dynamic)
    if not options.optimize:
        settings["optimize"] = False
    return settings


def _subject(options: argparse.Namespace) -> tuple[PyValue, list[Arguments], dict[str, PyValue]]:
    """The model with its weights, the calls to try it on, and the compiler's options."""
    if options.prefix is not None and options.weights is None:
        raise UsageError("--prefix goes with --weights")
    rng = np.random.default_rng(0)
    calls: list[Arguments] = [parse_call(texts, rng) for texts in options.inputs or [[]]]
    np.random.seed(0)  # for the weights that are drawn on import, or when compiling
    with step("loading the model"):
        model = spec.evaluate(options.spec, calls[0])
    if not callable(model):
        raise Failure(f"{options.spec} gives a {type(model).__name__}, which cannot be called")
    layers = preparing.outermost_layers(model)
    if options.weights is not None:
        preparing.load_weights(layers, options.weights, options.prefix)
    if not options.train:
        for framework, layer in layers:
            framework.set_evaluating(layer)

    settings = _settings(options)
    if isinstance(calls[0], Mapping) and calls[0] and _takes_only_star_args(model):
        names = list(calls[0])
        say(f"the model takes *args, so it gets {', '.join(names)} by position")
        if all(is_array(value) or is_numeric(value) for value in calls[0].values()):
            settings.setdefault("input_names", names)
        if any(list(each) != list(calls[0]) for each in calls):
            raise UsageError(f"every call must give {', '.join(names)}, in that order")
        calls = [list(dict(each).values()) for each in calls]
    return model, preparing.as_taken(model, layers, calls, options.train), settings


def _takes_only_star_args(model: PyValue) -> bool:
    first = next(iter(binding.signature_of(model).parameters.values()), None)
    return first is not None and first.kind is first.VAR_POSITIONAL
