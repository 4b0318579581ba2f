"""Sums a tensor over all ranks, under torchrun. Prints the transport and the bus bandwidth."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist

ROUNDS = 5

has_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
log = Path(tempfile.mkdtemp(), "nccl.log")  # NCCL names its transport only there.
os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=str(log))
if has_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if has_gpu else "gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
tensor = torch.empty(2**28 if has_gpu else 2**22, device=device)  # 1 GiB, or 16 MiB.


def timed_sum():
    tensor.fill_(rank + 1)
    dist.barrier()
    start = time.perf_counter()
    dist.all_reduce(tensor)
    if has_gpu:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    if wrong := int((tensor != ranks * (ranks + 1) // 2).sum()):
        sys.exit(f"rank {rank}: {wrong} of {tensor.numel()} sums are wrong")
    return seconds


def transport():
    if not has_gpu:
        return "gloo over TCP"
    named = re.findall(r"(?i)(?:Using network|Selected provider is) ([\w ]+)", log.read_text())
    return "NCCL over " + (", ".join(dict.fromkeys(map(str.strip, named))) or "an unnamed network")


try:
    timed_sum()  # The first one also connects.
except dist.DistError:
    print(log.read_text() if log.exists() else "", file=sys.stderr)
    raise
seconds = sum(timed_sum() for _ in range(ROUNDS)) / ROUNDS
nodes = [None] * ranks
dist.all_gather_object(nodes, os.environ.get("NODE_NAME"))
if rank == 0:
    bandwidth = tensor.nbytes / seconds * 2 * (ranks - 1) / ranks  # As nccl-tests counts it.
    print(f"sums are right on {ranks} ranks of {len(set(nodes))} nodes")
    print(f"transport: {transport()}")
    print(f"bus bandwidth: {bandwidth / 1e9:.2f} GB/s", flush=True)
dist.barrier()
dist.destroy_process_group()
