"""The device that the model stages run on, and all that differs between CUDA, MPS and the CPU."""

import ctypes
import gc
import platform
from dataclasses import dataclass
from typing import Self

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Device:
    place: torch.device
    dtype: torch.dtype
    """Of the frozen weights. Whatever is trained is float32."""

    @classmethod
    def best(cls, index: int = 0) -> Self:
        if torch.cuda.is_available():
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(torch.device("cuda", index), torch.bfloat16 if has_bf16 else torch.float32)
        if torch.backends.mps.is_available():
            has_bf16 = torch.backends.mps.is_macos_or_newer(14, 0)
            return cls(torch.device("mps"), torch.bfloat16 if has_bf16 else torch.float32)
        _keep_freed_memory()
        return cls(torch.device("cpu"), torch.float32)

    @property
    def is_cpu(self) -> bool:
        return self.place.type == "cpu"

    def release_memory(self) -> None:
        gc.collect()
        if not self.is_cpu:
            getattr(torch, self.place.type).empty_cache()
        elif _GLIBC:
            _GLIBC.malloc_trim(0)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception of its own for it."""
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def _keep_freed_memory() -> None:
    """By default glibc gives each step's tensors back to the kernel, which clears them again."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
