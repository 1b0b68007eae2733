"""The parameters that calibration trains, laid over a frozen network and merged at the end."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokmend.model.int8 import Rounder, evening_for
from tokmend.model.low_rank import LowRank
from tokmend.model.network import Network
from tokmend.model.objective import Batch
from tokmend.model.recipe import Recipe
from tokmend.model.rows import Start

_DOWN_RATE = 5
"""How much faster `down` moves, against its first size, than `up` against the weights."""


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
    """All start at zero, so a network computes the same before its first step."""

    def __init__(self, network: Network, start: Start, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.ids = network, start.ids
        self.whitening = start.whitening if start.whitening.numel() else None
        self.layers = _adapted_layers(network)
        self._low_ranks: dict[nn.Linear, LowRank] = {
            each: LowRank(each, recipe.rank) for each in self.layers.values()
        }
        self.low_ranks = nn.ModuleList(self._low_ranks.values())
        self.inputs = self.outputs = RowChange(start.input_features, start.input_rows.shape[1])
        if not network.tied:
            self.outputs = RowChange(start.output_features, start.output_rows.shape[1])
        self.to(network.device.place)
        self.slots = torch.full((network.rows,), -1, device=network.device.place)
        self.slots[self.ids] = torch.arange(len(self.ids), device=network.device.place)
        self.is_lifted = self._inputs_rest = False
        for layer, low_rank in self._low_ranks.items():
            layer.forward = low_rank.forward  # type: ignore[method-assign,assignment]
        embeddings = _embeddings(network) if len(self.ids) else []
        self._hooks = [each.register_forward_hook(self._embed) for each in embeddings]

    def groups(self, recipe: Recipe) -> list[dict[str, Any]]:
        """The parameters with their peak learning rates."""
        rates = {self.inputs: recipe.input_rate * _entry_size(self.network.embedding.weight)}
        plain = recipe.input_rate * _entry_size(self.network.head.weight)
        rates.setdefault(self.outputs, plain if self.whitening is None else recipe.output_rate)
        groups = [{"params": list(rows.parameters()), "peak": rate} for rows, rate in rates.items()]
        if pairs := self._low_ranks.items():
            size = fmean(_entry_size(layer.weight) for layer, _ in pairs)
            groups.append(
                {"params": [each.up for _, each in pairs], "peak": recipe.layer_rate * size}
            )
            rate = recipe.layer_rate * _DOWN_RATE / math.sqrt(self.network.head.weight.shape[1])
            groups.append({"params": [each.down for _, each in pairs], "peak": rate})
        return groups

    def output_change(self, states: Tensor, rows: Tensor) -> Tensor:
        """What `rows`, from `self.outputs()`, add to the head's products for the trained ids."""
        states = states.float()
        return (states if self.whitening is None else states @ self.whitening) @ rows.T

    @torch.no_grad()
    def blind(self, directions: dict[nn.Module, Tensor]) -> None:
        """Make each layer's adapter give nothing for inputs along these directions."""
        for layer, low_rank in self._low_ranks.items():
            if low_rank.down.requires_grad and (axes := directions.get(layer)) is not None:
                low_rank.down.sub_(low_rank.down @ axes @ axes.T)

    @torch.no_grad()
    def round_layers(self, batch: Batch) -> None:
        """Gives each layer that `batch` passes through a copy of its weight in int8."""
        rounder, left = Rounder(), dict(self._low_ranks)
        last: list[Tensor] = []

        def note(layer: nn.Linear, arguments: tuple[Tensor, ...]) -> None:
            # An expert can be given no rows.
            if arguments[0].numel() and (low_rank := left.pop(layer, None)):
                rows = arguments[0].flatten(0, -2)
                if not last or last[0] is not arguments[0]:
                    last[:] = arguments[0], evening_for(rows)
                low_rank.frozen.round(rounder, rows, last[1])

        with ExitStack() as hooks:
            for layer in self._low_ranks:
                hooks.enter_context(layer.register_forward_pre_hook(note))
            self.network.states(batch.inputs)

    def fast(self) -> AbstractContextManager[None]:
        """Inside, layers that were rounded multiply in int8."""
        return _switched_on([each.frozen for each in self._low_ranks.values()], "fast")

    def lifted(self) -> AbstractContextManager[None]:
        """Inside, the network is the original. No gradient may be taken."""
        return _switched_on([self, *self._low_ranks.values()], "is_lifted")

    def rest(self, share: float) -> None:
        """Until the next call, the backward pass stops above this share of the layers."""
        low_ranks = list(self._low_ranks.values())
        for index, low_rank in enumerate(low_ranks):
            low_rank.requires_grad_(index >= share * len(low_ranks))
        self._inputs_rest = share > 0

    @torch.no_grad()
    def merge(self) -> list[str]:
        """Add everything into the network's own weights, and name those of the layers."""
        for hook in self._hooks:
            hook.remove()
        for layer, low_rank in self._low_ranks.items():
            del layer.forward
            low_rank.merge()
        outputs = self.outputs() if self.whitening is None else self.outputs() @ self.whitening.T
        matrices = {self.network.embedding.weight: self.inputs(), self.network.head.weight: outputs}
        for matrix, change in matrices.items():
            matrix[self.ids] = (matrix[self.ids] + change).to(matrix.dtype)
        return list(self.layers)

    def _embed(self, module: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if self.is_lifted:
            return output
        slots = self.slots[arguments[0]]
        change = self.inputs(slots.flatten().clamp(min=0)).view_as(output)
        scale = getattr(module, "embed_scale", 1.0)  # Gemma scales inside its embedding.
        changed: Tensor = output + (change * (slots >= 0).unsqueeze(-1) * scale).to(output.dtype)
        return changed.detach() if self._inputs_rest else changed


@contextmanager
def _switched_on(things: list[Any], switch: str) -> Iterator[None]:
    for thing in things:
        setattr(thing, switch, True)
    try:
        yield
    finally:
        for thing in things:
            setattr(thing, switch, False)


def _entry_size(matrix: Tensor) -> float:
    return float(matrix[:: len(matrix) // 256 + 1].float().std())


def _adapted_layers(network: Network) -> dict[str, nn.Linear]:
    """By the weight's name. One that is stored in another form could not be written back."""
    inside = {module for stack in network.stacks() for module in stack.modules()}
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
