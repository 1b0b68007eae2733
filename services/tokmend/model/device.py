"""The device that the model stages run on, and all that differs between CUDA, MPS and the CPU."""

import gc
from dataclasses import dataclass
from typing import Self

import torch

_BUDGET_SECONDS_PER_PARAMETER = {"cpu": 180 / 135e6, "mps": 120 / 135e6, "cuda": 3600 / 8e9}
_LEAST_BUDGET_SECONDS, _MOST_BUDGET_SECONDS = 120, 4 * 3600
_TOY_PARAMETERS, _TOY_BUDGET_SECONDS = 5e6, 5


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
        return cls(torch.device("cpu"), torch.float32)

    @property
    def is_cpu(self) -> bool:
        return self.place.type == "cpu"

    def default_budget_seconds(self, parameters: int) -> float:
        if parameters < _TOY_PARAMETERS:
            return _TOY_BUDGET_SECONDS
        seconds = parameters * _BUDGET_SECONDS_PER_PARAMETER[self.place.type]
        return round(min(max(seconds, _LEAST_BUDGET_SECONDS), _MOST_BUDGET_SECONDS), -1)

    def release_memory(self) -> None:
        gc.collect()
        if not self.is_cpu:
            getattr(torch, self.place.type).empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception of its own for it."""
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)
