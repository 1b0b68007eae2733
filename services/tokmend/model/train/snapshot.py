"""A run's whole state in one file, from which a later attempt goes on."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.train.budget import TrainState
from tokmend.model.train.learner import Learner

Weights = list[Tensor]
"""These are the trained parameters, in their order."""


@dataclass(frozen=True)
class Snapshot:
    path: Path
    sync: Callable[[], None] = lambda: None

    def save(self, trainer: Learner, state: TrainState, best: Weights) -> None:
        tensors: dict[str, Tensor] = {}
        for index, parameter in enumerate(trainer.weights.parameters()):
            parts = {"now": parameter, "best": best[index], **trainer.optimizer.state[parameter]}
            tensors |= {f"{index}.{name}": part.detach().cpu() for name, part in parts.items()}
        partial = self.path.with_suffix(".partial")
        metadata = {"format_version": "1", "run": orjson.dumps(asdict(state)).decode()}
        save_tensors(tensors, partial, metadata=metadata)
        partial.replace(self.path)
        self.sync()

    @torch.no_grad()
    def restore(self, trainer: Learner) -> tuple[TrainState, Weights] | None:
        """Return None where there is no snapshot, or one that a power cut left unreadable."""
        try:
            with safe_open(self.path, "pt") as file:
                state = TrainState(**orjson.loads(file.metadata()["run"]))
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (FileNotFoundError, SafetensorError):
            return None
        best = []
        for index, parameter in enumerate(trainer.weights.parameters()):
            parameter.copy_(tensors[f"{index}.now"])
            best.append(tensors[f"{index}.best"])
            for name in ("step", "exp_avg", "exp_avg_sq"):
                if (part := tensors.get(f"{index}.{name}")) is not None:
                    trainer.optimizer.state[parameter][name] = part.to(parameter.device)
        return state, best
