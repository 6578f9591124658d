"""Times common operators against eager PyTorch, on large tensors, to find the rules that are slow.

    cd tests && python -m pytorch.timing [WORD...]

Each result is made contiguous, since a graph has to copy what PyTorch gives as a view.
"""

import functools
import re
import runpy
import sys
import tempfile
from pathlib import Path

import ch2o
import ch2o_runtime

import torch

from numpy_rules.timing import seconds

OPERANDS = {
    "v": torch.randn(90_000),
    "m": torch.randn(300, 300),
    "n": torch.randn(300, 300),
    "row": torch.randn(300),
    "square": torch.randn(100, 100),
    "logits": torch.randn(4, 50_000),
    "image": torch.randn(1, 32, 56, 56),
    "filters": torch.randn(32, 32, 3, 3),
    "grid": torch.rand(1, 56, 56, 2),
    "ids": torch.randint(300, (90_000,)),
    "labels": torch.randint(300, (300,)),
    "places": torch.randint(300, (300, 300)),
}
CALLS = """
    m @ row; row @ m; m @ n; v.dot(v); torch.outer(row, row); torch.einsum('ij,ij->i', m, n)
    F.linear(m, n, row); torch.cdist(m, n); F.cosine_similarity(m, n); F.normalize(m)
    v.sum(); m.sum(0); m.sum(1); m.mean(1); m.var(1); m.std(0); m.norm(dim=1); m.logsumexp(1)
    v.max(); m.amax(1); m.amax(0); m.max(1)[1]; logits.argmax(1); (m > 0).sum(1); (m > 0).any(1)
    ids.sum(); v.cumsum(0); m.cumsum(1); v.cumprod(0); m.cumprod(1); v.cummax(0)[0]
    m.cummax(1)[1]; m.logcumsumexp(1); logits.softmax(1); logits.log_softmax(1)
    logits.topk(50)[1]; logits.sort(descending=True)[0]; logits.argsort()[:, :5]; v.median()
    m.kthvalue(5)[0]; v.quantile(0.9); ids.unique(); ids.bincount(); v.histc(100)
    torch.bucketize(v, row.sort()[0]); torch.isin(ids, labels); row[ids]; m[labels]; m[:, labels]
    m[labels, labels]; m[places, places]; m.gather(1, places); m.scatter(1, places, n)
    m.scatter_add(1, places, n); m.index_add(0, labels, n); m[m > 0]; (m > 0).nonzero()
    m.masked_fill(n > 0, -1e9); torch.where(m > 0, m, n); m.tril(); m.roll(3, 1); m.flip(1)
    m.repeat(2, 2); m.repeat_interleave(2, 1); torch.stack([m, n], -1); torch.cat([m, n], 1)
    m.T; image.permute(0, 2, 3, 1); m[:, ::2]; v.unfold(0, 400, 160); m.diff(); m.diag()
    F.one_hot(labels, 300); F.embedding(labels, m); F.cross_entropy(m, labels); F.mse_loss(m, n)
    F.binary_cross_entropy_with_logits(m, n); F.smooth_l1_loss(m, n); m.clamp(0, 1); m.relu()
    m.sigmoid(); m.tanh(); m.exp(); m.log1p(); m.expm1(); m.rsqrt(); m ** 3; m.abs() ** 1.5; m.erf()
    m.trunc(); m.sign(); m // 2; m % 2; ids // 7; ids >> 1; torch.atan2(m, n); m.nan_to_num()
    F.leaky_relu(m); F.elu(m); F.silu(m); F.softplus(m); F.mish(m); F.hardswish(m); F.logsigmoid(m)
    F.conv2d(image, filters); F.conv_transpose2d(image, filters); F.max_pool2d(image, 2)
    F.avg_pool2d(image, 2); F.adaptive_avg_pool2d(image, 7); F.adaptive_max_pool2d(image, 7)
    F.interpolate(image, scale_factor=2); F.interpolate(image, scale_factor=2, mode='bilinear')
    F.interpolate(image, (80, 80), mode='bicubic'); F.grid_sample(image, grid, align_corners=True)
    F.pad(image, (1, 1, 1, 1), 'reflect'); F.pad(image, (1, 1, 1, 1), 'circular')
    F.unfold(image, 3); F.pixel_shuffle(image, 2); torch.fft.rfft(m).abs()
    torch.stft(v, 400, 160, window=torch.hann_window(400), return_complex=True).abs()
    torch.linalg.solve(square, square); torch.linalg.inv(square); torch.linalg.det(square)
    torch.linalg.cholesky(square @ square.T + torch.eye(100))
"""


def main(words):
    torch.set_num_threads(1)
    calls = [call.strip() for call in re.split(r"[;\n]", CALLS) if call.strip()]
    with tempfile.TemporaryDirectory() as folder:
        for number, call in enumerate(calls):
            if words and not any(word in call for word in words):
                continue
            used = {name: x for name, x in OPERANDS.items() if re.search(rf"\b{name}\b", call)}
            (path := Path(folder, f"p{number}.py")).write_text(
                "import torch\nimport torch.nn.functional as F\n"
                f"def program({', '.join(used)}):\n    return ({call}).contiguous()\n"
            )
            function, operands = runpy.run_path(str(path))["program"], list(used.values())
            graph = ch2o_runtime.load(ch2o.compile_model(function, operands), threads=1)
            native = seconds(functools.partial(function, *operands))
            compiled = seconds(functools.partial(graph, *(x.numpy() for x in operands)))
            print(f"{compiled / native:7.1f} {1e3 * compiled:8.2f} ms  {call}")


if __name__ == "__main__":
    main(sys.argv[1:])
