"""Times one pass of real-size PyTorch models: eager, by `torch.onnx.export`, and compiled.

python benchmarks/torch_forward.py [-k WORD]

The weights are random, so nothing is downloaded. Both graphs take any batch and length. PyTorch's
exporter needs the `onnxscript` package.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
import time
import warnings

import ch2o
import ch2o_runtime

import numpy as np
import torch
import transformers
from timing import least_seconds

SMALL_LLAMA = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 8}
SMALL_LLAMA |= {"num_attention_heads": 9, "num_key_value_heads": 3, "use_cache": False}
# A configuration, and the shape of the token ids or the images.
WORKLOADS = {
    "BERT-base": (transformers.BertConfig(), (2, 64)),
    "ResNet-50": (transformers.ResNetConfig(), (2, 3, 160, 160)),
    "ViT, 4 layers": (transformers.ViTConfig(num_hidden_layers=4), (2, 3, 224, 224)),
    "Llama, 8 layers": (transformers.LlamaConfig(**SMALL_LLAMA), (2, 128)),
}
# The most that each may be, over the exporter's.
TARGETS = {"time, geometric mean": 1.0, "time, worst": 1.05, "compiling, geometric mean": 0.2}


class HiddenStates(torch.nn.Module):
    def __init__(self, config: transformers.PreTrainedConfig) -> None:
        super().__init__()
        self.body = transformers.AutoModel.from_config(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).last_hidden_state


def measure(name: str, rounds: int) -> dict:
    torch.manual_seed(0)
    config, shape = WORKLOADS[name]
    model = HiddenStates(config).eval()
    x = torch.randint(1, 1000, shape) if len(shape) == 2 else torch.randn(shape)
    free = {"x": {axis: torch.export.Dim.AUTO for axis in range(x.ndim)}}

    start = time.process_time()
    exported = torch.onnx.export(model, (x,), dynamic_shapes=free, verbose=False).model_proto
    between = time.process_time()
    graphs = {"exported": exported, "compiled": ch2o.compile_model(model, [x])}
    costs = {"exporting": between - start, "compiling": time.process_time() - between}

    ways, wanted = {"eager": functools.partial(model, x)}, model(x).numpy()
    for way, graph in graphs.items():
        ways[way] = functools.partial(ch2o_runtime.load(graph, threads=1), x.numpy())
        if not np.allclose(ways[way](), wanted, rtol=0, atol=1e-3 * abs(wanted).max()):
            raise SystemExit(f"the {way} graph of {name} does not match PyTorch")
    return {"workload": name, **costs, **least_seconds(ways, rounds)}


def rows(word: str = "", rounds: int = 5) -> list[dict]:
    """Seconds for each `workload`: of `exporting` and `compiling`, and of a call of each way.

    The ways are `eager`, `exported` and `compiled`.
    """
    torch.set_num_threads(1)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        return [measure(name, rounds) for name in WORKLOADS if word in name]


def ratios(found: list[dict]) -> dict[str, float]:
    """The figures that `TARGETS` limits."""
    calls = [row["compiled"] / row["exported"] for row in found]
    costs = [row["compiling"] / row["exporting"] for row in found]
    figures = statistics.geometric_mean(calls), max(calls), statistics.geometric_mean(costs)
    return dict(zip(TARGETS, figures, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="", help="only the workloads with this in their name")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    if not (found := rows(options.k, options.rounds)):
        parser.error(f"no workload has {options.k!r} in its name: there are {'; '.join(WORKLOADS)}")
    print(f"{'':16} ms: eager  exported  compiled   s: exporting  compiling")
    for row in found:
        calls = "".join(f"{row[way] * 1e3:10.1f}" for way in ("eager", "exported", "compiled"))
        print(f"{row['workload']:16}{calls}{row['exporting']:15.1f}{row['compiling']:11.1f}")
    figures = ratios(found)
    for name, limit in TARGETS.items():
        print(f"over the exporter's {name}: {figures[name]:.2f} (target {limit})")
    return 0 if all(figures[name] <= limit for name, limit in TARGETS.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
