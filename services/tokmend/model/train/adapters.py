"""The parameters that calibration trains, laid over a frozen model and merged at the end."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import peft
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.config import TrainConfig
from tokmend.model.init.rows import InitialRows

_ADAPTER = "repair"


class RowChange(nn.Module):
    """Each row's own change, plus a map of its features that one token's use teaches for all."""

    def __init__(self, features: Tensor, width: int) -> None:
        super().__init__()
        self.features = features
        self.shared = nn.Parameter(torch.zeros(features.shape[1], width))
        self.own = nn.Parameter(torch.zeros(len(features), width))

    def forward(self, slots: Tensor | slice = slice(None)) -> Tensor:
        return torch.addmm(self.own[slots], self.features[slots], self.shared)


class Adapters(nn.Module):
    """LoRA on the layers, and a change of the trained ids' rows. All start at zero."""

    def __init__(self, model: LanguageModel, rows: InitialRows, rank: int) -> None:
        super().__init__()
        self.ids, self._model, self._is_disabled = rows.ids, model, False
        self.whitening = rows.whitening if rows.whitening.numel() else None
        self.layers = _add_lora(model, rank)
        self._pairs = {
            layer: (layer.lora_A[_ADAPTER].weight, layer.lora_B[_ADAPTER].weight)
            for layer in self.layers.values()
        }
        self._starts: dict[nn.Module, Tensor] = {}
        self.lora = nn.ParameterList(matrix for pair in self._pairs.values() for matrix in pair)
        self.inputs = self.outputs = RowChange(rows.input_features, rows.input_rows.shape[1])
        if not model.tied:
            self.outputs = RowChange(rows.output_features, rows.output_rows.shape[1])
        self.to(model.device, torch.float32)
        self.slots = torch.full((model.rows,), -1, device=model.device)
        self.slots[self.ids] = torch.arange(len(self.ids), device=model.device)
        embeddings = _embeddings(model) if len(self.ids) else []
        self._hooks = [each.register_forward_hook(self._embed) for each in embeddings]

    @torch.no_grad()
    def start_from(self, tensors: dict[str, Tensor]) -> None:
        """Take `NAME.A` and `NAME.B` for each layer that has them."""
        for name, layer in self.layers.items():
            if (saved := tensors.get(f"{name}.A")) is not None:
                down, up = self._pairs[layer]
                down[: len(saved)], up[:, : len(saved)] = saved, tensors[f"{name}.B"]
                self._starts[layer] = down.clone()

    def groups(self, config: TrainConfig) -> list[dict[str, Any]]:
        """Give the parameters with their peak learning rates."""
        model = self._model
        embedding, head = model.embedding.weight, model.head.weight
        rates = {self.inputs: config.input_rate * _entry_size(embedding)}
        plain = config.input_rate * _entry_size(head)
        whitened = config.output_rate / model.logit_scale
        rates.setdefault(self.outputs, plain if self.whitening is None else whitened)
        peaks = [(list(rows.parameters()), rate) for rows, rate in rates.items()]
        usual = rates[self.inputs]
        if self._pairs:
            downs, ups = map(list, zip(*self._pairs.values(), strict=True))
            usual = config.layer_rate * fmean(_entry_size(layer.weight) for layer in self._pairs)
            down_rate = config.down_rate / math.sqrt(head.shape[1])
            peaks += [(ups, usual), (downs, down_rate)]
        scale = config.learning_rate / usual if config.learning_rate else 1
        return [{"params": parameters, "peak": scale * rate} for parameters, rate in peaks]

    def output_change(self, states: Tensor, rows: Tensor) -> Tensor:
        """Give what `rows`, from `self.outputs()`, add to the trained ids' logits."""
        states = states.float()
        return (states if self.whitening is None else states @ self.whitening) @ rows.T

    @torch.no_grad()
    def project_out(self, directions: dict[nn.Module, Tensor]) -> None:
        """Make each layer's adapter learn nothing for inputs along these directions."""
        for layer, axes in directions.items():
            down, _ = self._pairs[layer]
            down.sub_((down - self._starts.get(layer, 0.0)) @ axes @ axes.T)

    @contextmanager
    def disabled(self) -> Iterator[None]:
        """Inside, the model is the original."""
        self._disable(True)
        try:
            yield
        finally:
            self._disable(False)

    @torch.no_grad()
    def merge(self) -> list[str]:
        """Add everything into the model's own weights, and name those of the layers."""
        model = self._model
        for hook in self._hooks:
            hook.remove()
        for name, layer in self.layers.items():
            layer.merge()
            model.module.set_submodule(name, layer.get_base_layer())
        outputs = self.outputs() if self.whitening is None else self.outputs() @ self.whitening.T
        changes = {model.embedding.weight: self.inputs(), model.head.weight: outputs}
        for matrix, change in changes.items():
            matrix[self.ids] = (matrix[self.ids] + change).to(matrix.dtype)
        return [f"{name}.weight" for name in self.layers]

    def _disable(self, disabled: bool) -> None:
        self._is_disabled = disabled
        for layer in self._pairs:
            layer.enable_adapters(not disabled)

    def _embed(self, module: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if self._is_disabled:
            return output
        slots = self.slots[arguments[0]]
        change = self.inputs(slots.flatten().clamp(min=0)).view_as(output)
        scale = getattr(module, "embed_scale", 1.0)  # Gemma scales inside its embedding.
        changed: Tensor = output + (change * (slots >= 0).unsqueeze(-1) * scale).to(output.dtype)
        return changed


def _add_lora(model: LanguageModel, rank: int) -> dict[str, Any]:
    layers = model.linear_layers()
    if not layers or not rank:
        return {}
    transposed = any(isinstance(module, Conv1D) for module in layers.values())
    config = peft.LoraConfig(
        r=rank, lora_alpha=rank, target_modules=list(layers), fan_in_fan_out=transposed
    )
    peft.inject_adapter_in_model(config, model.module, _ADAPTER)
    wrapped = {name: model.module.get_submodule(name) for name in layers}
    for layer in wrapped.values():
        nn.init.normal_(layer.lora_A[_ADAPTER].weight, std=layer.in_features**-0.5)
    return wrapped


def _entry_size(matrix: Tensor) -> float:
    return float(matrix[:: len(matrix) // 256 + 1].float().std())


def _embeddings(model: LanguageModel) -> list[nn.Embedding]:
    """An encoder and a decoder each have their own module over one matrix."""
    modules = (module for module in model.module.modules() if isinstance(module, nn.Embedding))
    return [module for module in modules if module.weight is model.embedding.weight]
