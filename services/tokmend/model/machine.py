"""The speed and the memory of the device that the model stages will run on."""

import shutil
import time
from pathlib import Path

import psutil
import torch

from tokmend.estimate import Machine
from tokmend.model.checkpoint.onednn import fast_linear
from tokmend.model.device import best_device, frozen_dtype

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
_TIMINGS = 9


def this_machine(folder: Path) -> Machine:
    device = best_device()
    dtype, is_cuda = frozen_dtype(device), device.type == "cuda"
    return Machine(
        name=torch.cuda.get_device_name(device) if is_cuda else f"This machine's {device.type}",
        device=device.type,
        flops=_flops(torch.ones(2 * [8192 if is_cuda else 768], device=device, dtype=dtype)),
        weight_bytes=dtype.itemsize,
        memory_bytes=torch.cuda.mem_get_info(device)[1] if is_cuda else _memory(),
        disk_bytes=shutil.disk_usage(folder).free,
    )


def _memory() -> int:
    limit = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.exists() else ""
    total: int = psutil.virtual_memory().total
    return min(total, int(limit)) if limit.isdigit() else total


@torch.no_grad()
def _flops(matrix: torch.Tensor) -> float:
    seconds = []
    with fast_linear(matrix):
        for _ in range(_TIMINGS):
            began = time.perf_counter()
            torch.nn.functional.linear(matrix, matrix)[0, 0].item()
            seconds.append(time.perf_counter() - began)
    return 2 * len(matrix) ** 3 / min(seconds)
