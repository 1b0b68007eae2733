"""A run's whole state in one file, from which a later attempt goes on."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from tokmend.model.budget import Run
from tokmend.model.learner import Learner

Weights = list[Tensor]
"""The adapters' parameters, in their order."""


@dataclass(frozen=True)
class Snapshot:
    path: Path
    sync: Callable[[], None] = lambda: None

    def save(self, learner: Learner, run: Run, best: Weights) -> None:
        tensors: dict[str, Tensor] = {}
        for index, parameter in enumerate(learner.adapters.parameters()):
            parts = {"now": parameter, "best": best[index], **learner.optimizer.state[parameter]}
            tensors |= {f"{index}.{name}": part.detach().cpu() for name, part in parts.items()}
        partial = self.path.with_suffix(".partial")
        metadata = {"format_version": "1", "run": orjson.dumps(asdict(run)).decode()}
        save_file(tensors, partial, metadata=metadata)
        partial.replace(self.path)
        self.sync()

    @torch.no_grad()
    def restore(self, learner: Learner) -> tuple[Run, Weights] | None:
        """None where there is no snapshot, or one that a power cut left unreadable."""
        try:
            with safe_open(self.path, "pt") as file:
                run = Run(**orjson.loads(file.metadata()["run"]))
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (FileNotFoundError, SafetensorError):
            return None
        best = []
        for index, parameter in enumerate(learner.adapters.parameters()):
            parameter.copy_(tensors[f"{index}.now"])
            best.append(tensors[f"{index}.best"])
            for name in ("step", "exp_avg", "exp_avg_sq"):
                if (part := tensors.get(f"{index}.{name}")) is not None:
                    learner.optimizer.state[parameter][name] = part.to(parameter.device)
        return run, best
