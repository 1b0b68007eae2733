"""The device that the model stages run on, and all that differs between CUDA, MPS and the CPU."""

import ctypes
import gc
import os
import platform

import torch

from tokmend.errors import TokmendError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def best_device(index: int = 0) -> torch.device:
    if torch.cuda.device_count():  # The driver counts its GPUs even where torch cannot use them.
        _start_cuda()
        return torch.device("cuda", index)
    if torch.backends.mps.is_available():
        return torch.device("mps")
    _keep_freed_memory()
    return torch.device("cpu")


def frozen_dtype(device: torch.device) -> torch.dtype:
    """Frozen weights are bf16 where the device has it. Whatever is trained is float32."""
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = device.type == "mps" and torch.backends.mps.is_macos_or_newer(14, 0)
    return torch.bfloat16 if has_bf16 else torch.float32


def release_memory(device: torch.device) -> None:
    gc.collect()
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()
    else:
        trim_heap()


def trim_heap() -> None:
    """Give free pages back. Training leaves a wide heap, all of which later work comes to touch."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception of its own for it."""
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def _start_cuda() -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats only with this.
    try:
        torch.ones(1, device="cuda").add(1).item()  # An old GPU fails at its first kernel.
    except RuntimeError as error:
        cause = " ".join(str(error).split()).partition(". Please")[0]
        raise TokmendError(
            "gpu-unusable",
            f"torch {torch.__version__} cannot use this machine's GPU ({cause}); update the NVIDIA "
            "driver, install a torch built for it, or set CUDA_VISIBLE_DEVICES= to use the CPU",
        ) from error
    # cuDNN plans its attention anew for each shape, and nearly every batch here has a new one.
    torch.backends.cuda.enable_cudnn_sdp(False)


def _keep_freed_memory() -> None:
    """By default glibc gives each step's tensors back to the kernel, which clears them again."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
