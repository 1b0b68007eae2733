"""The parameters that calibration trains, laid over a frozen network and merged at the end."""

import math

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokmend.model.network import Network
from tokmend.model.recipe import Recipe


class LowRank(nn.Module):
    """LoRA: the layer's weight plus `up @ down`."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.transposed = isinstance(layer, Conv1D)  # GPT-2 stores (in, out).
        outputs, inputs = layer.weight.shape[::-1] if self.transposed else layer.weight.shape
        rank = min(rank, inputs, outputs)
        self.down = nn.Parameter(torch.randn(rank, inputs) / math.sqrt(inputs))
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def hook(self, _: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        down, up = self.down.to(output.dtype), self.up.to(output.dtype)
        inner = arguments[0].flatten(0, -2) @ down.T
        return torch.addmm(output.flatten(0, -2), inner, up.T).view_as(output)

    def change(self) -> Tensor:
        change = self.up @ self.down
        return change.T if self.transposed else change


class Adapters(nn.Module):
    """All start at zero, so a network computes the same before its first step."""

    def __init__(self, network: Network, ids: Tensor, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.ids = ids.to(network.device.place)
        self.layers = _adapted_layers(network, recipe.layer_share)
        self.low_ranks = nn.ModuleList(LowRank(each, recipe.rank) for each in self.layers.values())
        self.output_rows = nn.Parameter(torch.zeros(len(ids), network.head.weight.shape[1]))
        self.input_rows = self.output_rows
        if not network.tied:
            self.input_rows = nn.Parameter(torch.zeros(len(ids), network.embedding.weight.shape[1]))
        self.to(network.device.place)
        self.slots = torch.full((network.rows,), -1, device=network.device.place)
        self.slots[self.ids] = torch.arange(len(ids), device=network.device.place)
        pairs = zip(self.layers.values(), self.low_ranks, strict=True)
        self._hooks = [layer.register_forward_hook(low_rank.hook) for layer, low_rank in pairs]
        if len(ids):
            self._hooks += [
                each.register_forward_hook(self._embed) for each in _embeddings(network)
            ]

    @torch.no_grad()
    def merge(self) -> list[str]:
        """Add everything into the network's own weights, and name those of the layers."""
        for hook in self._hooks:
            hook.remove()
        for layer, low_rank in zip(self.layers.values(), self.low_ranks, strict=True):
            layer.weight.copy_(layer.weight + low_rank.change())
        matrices = {self.network.embedding.weight: self.input_rows}
        for matrix, change in (matrices | {self.network.head.weight: self.output_rows}).items():
            matrix[self.ids] = (matrix[self.ids] + change).to(matrix.dtype)
        return list(self.layers)

    def _embed(self, module: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        slots = self.slots[arguments[0]]
        change = nn.functional.embedding(slots.clamp(min=0), self.input_rows)
        scale = getattr(module, "embed_scale", 1.0)  # Gemma scales inside its embedding.
        return output + (change * (slots >= 0).unsqueeze(-1) * scale).to(output.dtype)


def _adapted_layers(network: Network, share: float) -> dict[str, nn.Linear]:
    """By the weight's name. One that is stored in another form could not be written back."""
    blocks = [b for stack in network.stacks() for b in stack[round(len(stack) * (1 - share)) :]]
    inside = {module for block in blocks for module in block.modules()}
    return {
        f"{name}.weight": module
        for name, module in network.module.named_modules()
        if module in inside and type(module) in (nn.Linear, Conv1D)
        if network.stored_name(f"{name}.weight")
    }


def _embeddings(network: Network) -> list[nn.Embedding]:
    """An encoder and a decoder each have their own module over one matrix."""
    modules = (module for module in network.module.modules() if isinstance(module, nn.Embedding))
    return [module for module in modules if module.weight is network.embedding.weight]
