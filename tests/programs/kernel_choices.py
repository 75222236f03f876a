"""Prints the dtype that each operation gives under CUDA's autocast: on fake CUDA tensors if asked, else on the GPU."""

import contextlib, sys

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode

CALLS = """
    x.exp(); x.pow(2); x.sum(); x.sum(0); x.prod(); x.cumsum(0); x.softmax(0); x.log_softmax(0); x.norm(); x.mean()
    x.logsumexp(0); x.rsqrt(); x.tanh(); x.amax(); x.trace(); x.addcmul(x, wide); x.atan2(wide)
    wide.scatter_add(0, index, x); x.scatter_add(0, index, x); wide.select(0, 0).dot(x.select(0, 0)); torch.tensordot(x, wide, 1)
    wide.index_put((index.select(0, 0),), x); F.bilinear(x, wide, wide.expand(4, 4, 4)); torch.cat([x, x]); torch.stack([x, wide])
    torch.einsum("ij,jk", wide, wide); wide.mv(wide.select(0, 0)); wide @ wide; F.layer_norm(x, [4]); F.softplus(x); F.gelu(x)
    F.group_norm(image, 2); F.pad(image, [1] * 4, "reflect"); F.pad(image, [1] * 4, "replicate"); F.max_pool2d(image, 2)
    F.pad(volume, [1] * 6, "replicate"); F.avg_pool3d(volume, 2); F.max_pool3d(volume, 2); F.adaptive_avg_pool3d(volume, 2)
    F.adaptive_max_pool3d(volume, 2); F.interpolate(image, 8); F.interpolate(image, 8, mode="nearest-exact")
    F.interpolate(image, 8, mode="bilinear"); F.interpolate(image, 8, mode="bicubic", antialias=True)
    F.cross_entropy(x, index.select(0, 0)); F.mse_loss(x, x); F.cosine_similarity(x, x)
"""
is_fake = sys.argv[1:] == ["fake"]
torch.cuda.is_available = lambda: True
with FakeTensorMode() if is_fake else contextlib.nullcontext():
    wide, index = torch.rand(4, 4, device="cuda"), torch.zeros(4, 4, dtype=torch.long, device="cuda")
    x, image, volume = (torch.rand([4] * rank, device="cuda", dtype=torch.float16) for rank in (2, 4, 5))
    with torch.autocast("cuda", torch.float16):
        for call in CALLS.strip().replace("\n", ";").split(";"):
            print("dtype", call.strip(), eval(call.strip()).dtype)
