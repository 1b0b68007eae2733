"""A checkpoint as it lies on the disk: its config, and the header of each safetensors file."""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open

from tokmend.errors import InputError
from tokmend.source.families import text_configs
from tokmend.source.files import SINGLE_WEIGHTS, WEIGHTS_INDEX

CONFIG = "config.json"


@dataclass(frozen=True)
class StoredTensor:
    file: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class StoredCheckpoint:
    folder: Path
    config: dict[str, Any]
    tensors: dict[str, StoredTensor]

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            config = json.loads((folder / CONFIG).read_bytes())
            tensors = {n: t for file in _files(folder) for n, t in _header(folder, file).items()}
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            message = f"{folder} is not a whole safetensors checkpoint ({error}); fetch it again"
            raise InputError("model-damaged", message) from error
        return cls(folder, config, tensors)

    @property
    def files(self) -> list[str]:
        return sorted({tensor.file for tensor in self.tensors.values()})

    @property
    def parameters(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.tensors.values())

    @property
    def rows(self) -> int | None:
        """Give the vocabulary's size, where the config states one."""
        sizes = (each.get("vocab_size") for each in reversed(text_configs(self.config)))
        return next(filter(None, sizes), None)

    def tensor(self, name: str) -> Any:
        with safe_open(self.folder / self.tensors[name].file, "pt") as shard:
            return shard.get_tensor(name)

    def digest(self) -> str:
        """It is the same however the tensors are named, ordered and sharded."""
        data = (self.tensor(name).reshape(-1).view(torch.uint8).numpy() for name in self.tensors)
        digests = sorted({hashlib.sha256(each).digest() for each in data})
        return hashlib.sha256(b"".join(digests)).hexdigest()


def _files(folder: Path) -> list[str]:
    if (folder / SINGLE_WEIGHTS).exists() or not (folder / WEIGHTS_INDEX).exists():
        return [SINGLE_WEIGHTS]
    files = sorted(set(json.loads((folder / WEIGHTS_INDEX).read_bytes())["weight_map"].values()))
    if any(Path(file).name != file for file in files):
        raise ValueError("its index names a file in another folder")
    return files


def _header(folder: Path, file: str) -> dict[str, StoredTensor]:
    with safe_open(folder / file, "numpy") as shard:
        slices = {name: shard.get_slice(name) for name in shard.keys()}  # noqa: SIM118
        return {
            n: StoredTensor(file, tuple(s.get_shape()), s.get_dtype()) for n, s in slices.items()
        }
