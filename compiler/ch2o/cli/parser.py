"""The commands' options and help. Imports nothing heavy, so that `--help` is quick."""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib.metadata
import math
import textwrap

_Parser = argparse.ArgumentParser

_EXIT_CODES = """\
exit status:
  0  success
  1  the model was refused, does not match or failed to run, or a file is bad
  2  the command line is wrong
  3  a fault in ch2o itself"""

_INPUTS = """
inputs:
  float32[1,3,224,224]   a random array; integers are 0 or 1
  int32([4, 0, 2])       an array of these values
  x.npy, batch.npz:x     an array from a file
  batch.npz              every array in it, by name
  3, 0.5, True, "'max'"  Python literals
  [a.npy, float32[2,3]]  lists, (tuples,) and {key: dicts} of any of these
  Variable(x.npy)        a Chainer Variable; Tensor(x.npy) is PyTorch's
  Options(beam=4)        any expression, if the command imports the model's file"""


def build() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ch2o",
        description="Compiles unmodified PyTorch, Chainer and NumPy code to standard ONNX.",
        epilog=f"`ch2o COMMAND --help` gives options and examples.\n\n{_EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, handler: str, about: str, examples: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=about,
            description=f"{about[0].upper()}{about[1:]}.",
            epilog="examples:\n" + textwrap.indent(textwrap.dedent(examples).strip(), "  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sub.add_argument("--json", action="store_true", help="print the report as JSON")
        sub.set_defaults(handler=handler)
        return sub

    sub = command(
        "compile",
        "compiling:compile_command",
        "compile a model, verify the graph against it, and write an ONNX file",
        """
        ch2o compile model.py:MLP --weights snapshot_iter_600 -i 'x=float32[1,784]' -o mlp.onnx
        ch2o compile 'model.py:Net(10)' --weights model.safetensors -i 'float32[1,3,32,32]'
        ch2o compile 'model.py:Seq2seq(8000).translate' -i words=words.npy -i limit=50
        ch2o compile 'model.py:L.Classifier(MLP())' -i x.npy -i t.npy -o step.onnx \\
            --optimizer 'chainer.optimizers.Adam(0.01)'
        ch2o compile 'chainercv2.model_provider:get_model("resnet18")' \\
            -i 'x=float32[1,3,224,224]' --dynamic x=0:batch -o resnet18.onnx
        """,
    )
    sub.add_argument(
        "spec",
        metavar="SPEC",
        help="file.py:EXPRESSION or module:EXPRESSION; a class or factory is called. "
        "This imports and runs that code",
    )
    sub.add_argument(
        "-o", "--output", metavar="FILE", default="model.onnx", help="default: %(default)s"
    )
    sub.add_argument("--no-verify", dest="verify", action="store_false", help="only compile")
    job = sub.add_mutually_exclusive_group()
    job.add_argument("--gradients", action="store_true", help="give (result, gradients)")
    job.add_argument(
        "--optimizer",
        metavar="EXPRESSION",
        help="compile a training step with this optimizer, or the one that this function of the "
        "model gives",
    )
    sub.add_argument(
        "--wrt",
        type=_names,
        action="extend",
        metavar="NAME,...",
        help="with --gradients, arguments whose gradients to add",
    )
    _add_compiler_options(sub)

    sub = command(
        "testcase",
        "compiling:testcase_command",
        "write ONNX test cases whose outputs are Python's own",
        """
        ch2o testcase testcases/model/bi_gru_tagger.py -o out/tagger
        ch2o testcase model.py:MLP -i 'x=float32[2,784]' --and -i 'x=float32[5,784]' -o out/mlp
        """,
    )
    sub.add_argument(
        "spec",
        metavar="SCRIPT_OR_SPEC",
        help="a script that calls ch2o.generate_testcase, or a SPEC as for `ch2o compile`",
    )
    sub.add_argument("-o", "--output", metavar="DIR", required=True, help="the case's folder")
    sub.add_argument("--backprop", action="store_true", help="store and check gradients too")
    sub.add_argument("--stateful", action="store_true", help="carry state from call to call")
    _add_compiler_options(sub)

    sub = command(
        "check",
        "running:check_command",
        "replay test cases on onnxruntime or another runtime; needs no framework",
        "ch2o check out/mlp\nch2o check out --runtime openvino --json",
    )
    sub.add_argument("folders", metavar="DIR", nargs="+", help="a case, or a folder of cases")
    sub.add_argument(
        "--runtime", default="onnxruntime", help="onnxruntime (the default) or openvino"
    )
    _add_tolerance(sub, "the case's own")
    _add_timeout(sub)

    sub = command(
        "run",
        "running:run_command",
        "run an ONNX file on onnxruntime; needs no framework",
        "ch2o run mlp.onnx -i x=digits.npy -o scores.npz",
    )
    sub.add_argument("-o", "--output", metavar="FILE", help="also write the results to an npz file")
    _add_run_options(sub)

    sub = command(
        "profile",
        "profiling:profile_command",
        "show where a run spends its time, by source line; needs no framework",
        "ch2o profile decoder.onnx -i words=words.npy -i limit=50 --threads 1",
    )
    _add_run_options(sub)

    sub = command(
        "inspect",
        "running:inspect_command",
        "describe an ONNX file: signature, pins, state and graph",
        "ch2o inspect mlp.onnx",
    )
    sub.add_argument("model", metavar="FILE")

    command(
        "install-chainer",
        "install:install_chainer",
        "install Chainer 7.8.1 into this environment, with pip or uv",
        "ch2o install-chainer",
    )
    return parser


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_INPUTS}\n\n{parser.epilog}"
    add = functools.partial(parser.add_argument, dest="inputs", action=_AddInput)
    add("-i", "--input", metavar="[NAME=]VALUE", help="an argument")
    add("--and", nargs=0, help="start the inputs of a further call")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="FILE")
    parser.add_argument("--threads", type=int, metavar="N", help="default: one for each core")
    _add_timeout(parser)
    _add_inputs(parser)


def _add_tolerance(parser: argparse.ArgumentParser, default: str) -> None:
    about = f"allowed error, relative to an output's largest magnitude (default: {default})"
    parser.add_argument("--tolerance", type=_tolerance, metavar="T", help=about)


def _add_timeout(parser: argparse.ArgumentParser) -> None:
    # An endless limit still lets Ctrl-C stop a call.
    about = "stop a call that takes longer (default: no limit)"
    parser.add_argument("--timeout", type=_seconds, default=math.inf, metavar="SECONDS", help=about)


def _add_compiler_options(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    _add_tolerance(parser, "1e-4")
    add = parser.add_argument
    add("--weights", metavar="FILE", help="safetensors, torch.save, npz or HDF5; or a checkpoint")
    add("--prefix", help="where the weights are in that file (default: found if unambiguous)")
    add(
        "--dynamic",
        type=_axes,
        action="append",
        metavar="NAME=AXES",
        help="keep only these axes of an input dynamic, as in x=0 or x=0:batch,1:time",
    )
    add_names = functools.partial(add, type=_names, action="extend", metavar="NAME,...")
    add_names("--fixed", help="arguments to compile in as constants")
    add_names("--input-names", help="names for the graph's inputs")
    add_names("--output-names", help="names for the graph's outputs")
    add("--opset", type=int, metavar="N", help="18 (the default) or later")
    add(
        "--target",
        choices=["default", "portable"],
        help="portable: for other runtimes, with no sequences, and failures as a status output",
    )
    add(
        "--quantize",
        choices=["int8"],
        help="store large weights in 8 bits: smaller and faster, but only near Python's values",
    )
    add(
        "--train",
        action=argparse.BooleanOptionalAction,
        help="compile in training mode, and call no eval() (default: with --gradients or "
        "--optimizer)",
    )
    add(
        "--override",
        type=_override,
        action="append",
        metavar="FUNCTION=REPLACEMENT",
        help="compile one function in place of another; each is an expression or a SPEC",
    )
    add("--no-optimize", dest="optimize", action="store_false", help="skip the graph passes")
    add("-v", "--verbose", action="store_true", help="show restarts, and the graph after each pass")


class _AddInput(argparse.Action):
    """Gathers a list of calls, each a list of texts."""

    def __call__(
        self, parser: _Parser, options: argparse.Namespace, text: object, option: str | None = None
    ) -> None:
        calls = options.inputs = options.inputs or [[]]
        if option == "--and":
            calls.append([])
        else:
            calls[-1].append(text)


class _Version(argparse.Action):
    def __call__(
        self, parser: _Parser, options: argparse.Namespace, text: object, option: str | None = None
    ) -> None:
        for distribution in importlib.metadata.distributions(name="ch2o"):
            print("ch2o", distribution.version)
            parser.exit()
        parser.exit(1, "ch2o runs from a checkout that is not installed, so it has no version\n")


def _tolerance(text: str) -> float:
    try:
        if 0 <= (value := float(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if (value := float(text)) > 0:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _override(text: str) -> tuple[str, str]:
    function, _, replacement = map(str.strip, text.partition("="))
    if not (function and replacement):
        raise argparse.ArgumentTypeError(f"{text!r} is not like scipy.special.erf=my_erf")
    return function, replacement


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _axes(text: str) -> tuple[str, dict[int, str] | list[int]]:
    name, equals, axes = text.partition("=")
    parts = [each.partition(":") for each in axes.split(",") if each.strip()]
    try:
        labels = {int(axis): label.strip() for axis, _, label in parts}
    except ValueError:
        labels, equals = {}, ""
    if not equals or any(labels.values()) and not all(labels.values()):
        raise argparse.ArgumentTypeError(f"{text!r} is not like x=0,2 or x=0:batch,2:time")
    return name.strip(), labels if any(labels.values()) else list(labels)
