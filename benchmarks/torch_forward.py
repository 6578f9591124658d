"""Times one pass of real-size PyTorch models: eager, by `torch.onnx.export`, and compiled.

The weights are random, so nothing is downloaded. Both graphs take any batch and length. PyTorch's
exporter needs the `onnxscript` package.
"""

from __future__ import annotations

import functools
import statistics
import time
import warnings

import ch2o
import ch2o_runtime

import numpy as np
import torch
import transformers
from report import Report, Target, chosen, milliseconds, table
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


class HiddenStates(torch.nn.Module):
    def __init__(self, config: transformers.PreTrainedConfig) -> None:
        super().__init__()
        self.body = transformers.AutoModel.from_config(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).last_hidden_state


def measure(name: str, rounds: int) -> dict[str, float]:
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
    return costs | least_seconds(ways, rounds)


def report(word: str, rounds: int = 5) -> Report:
    torch.set_num_threads(1)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        found = {name: measure(name, rounds) for name in chosen(WORKLOADS, word)}
    calls = [x["compiled"] / x["exported"] for x in found.values()]
    costs = [x["compiling"] / x["exporting"] for x in found.values()]
    rows = [
        [name, *(milliseconds(x[way]) for way in ("eager", "exported", "compiled")), ratio]
        + [f"{x['exporting']:.1f}", f"{x['compiling']:.1f}"]
        for (name, x), ratio in zip(found.items(), calls)
    ]
    header = ["Milliseconds a call", "Eager", "Exported", "ch2o", "ch2o / exported"]
    targets = [
        Target("time / exported, geometric mean", statistics.geometric_mean(calls), most=1),
        Target("time / exported, worst", max(calls), most=1.05),
        Target("time to compile / to export", statistics.geometric_mean(costs), most=0.2),
    ]
    return Report({"forward": table([*header, "Seconds to export", "To compile"], rows)}, targets)
