"""LoRA that the target language sets off, and other text hardly does.

A is fixed and only B is trained, as in LoRA-FA (Zhang et al., 2023). A's rows are the directions
in which a layer's input varies most on the target, for how much it varies on other text: the
generalised eigenvectors of the two second moments (Fukunaga and Koontz, 1970).
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.data.objective import IGNORED, TokenBatch

_RATE = 0.01
"""B's peak learning rate is this share of the size of the layers' weights."""
_RIDGE = 0.1
"""Every direction is taken to have this share of the usual variance, since samples miss some."""


class TargetLora(nn.Module):
    """It changes the model only inside `applied`, so that the same layers serve the teacher."""

    def __init__(self, model: LanguageModel) -> None:
        """It has no layers until it is started."""
        super().__init__()
        self._model, self._layers = model, dict[str, nn.Linear]()
        self.downs, self.ups = nn.ParameterList(), nn.ParameterList()

    def __len__(self) -> int:
        return len(self._layers)

    @torch.no_grad()
    def start(
        self,
        rank: int,
        target: Iterable[TokenBatch],
        other: Iterable[TokenBatch],
        earlier: Mapping[str, Tensor],
    ) -> None:
        """Adapt the layers that widen the hidden states: the inputs of the MLPs.

        A layer with `NAME.A` and `NAME.B` in `earlier` goes on from their product.
        """
        width = self._model.embedding.weight.shape[1]
        layers = {
            name: layer
            for name, layer in self._model.linear_layers().items()
            if len(_weight(layer)) > _weight(layer).shape[1] == width
        }
        wanted, spared = (_moments(self._model, layers, each) for each in (target, other))
        tensors = {}
        for name in filter(spared.__contains__, wanted):
            moment = _ridged(wanted[name])
            down, up = earlier.get(f"{name}.A"), earlier.get(f"{name}.B")
            if down is None or up is None:
                down = _directions(wanted[name], _ridged(spared[name]), rank)
                up = down.new_zeros(len(_weight(layers[name])), len(down))
            # Each row gives as large a value as an entry of the input has, so one rate serves all.
            sizes = ((down.to(moment) @ moment) * down.to(moment)).sum(1) / moment.diagonal().mean()
            tensors[f"{name}.A"] = down.to(moment) / sizes.sqrt()[:, None]
            tensors[f"{name}.B"] = up.to(moment) * sizes.sqrt()
        self._take(tensors)

    def read(self, path: Path) -> None:
        """Where there is no file there is no LoRA."""
        self._take(load_file(path) if path.exists() else {})

    def write(self, path: Path) -> None:
        tensors = {
            f"{name}.{part}": matrix.detach().cpu().contiguous()
            for name, *pair in zip(self._layers, self.downs, self.ups, strict=True)
            for part, matrix in zip("AB", pair, strict=True)
        }
        if tensors:
            save_tensors(tensors, path, metadata={"format_version": "1"})

    def groups(self, scale: float) -> list[dict[str, Any]]:
        """Give an optimiser's groups, at `scale` times the usual rate."""
        sizes = [float(layer.weight[::16].float().std()) for layer in self._layers.values()]
        return [{"params": list(self.ups), "peak": scale * _RATE * fmean(sizes)}] if sizes else []

    @contextmanager
    def applied(self) -> Iterator[None]:
        def add(at: int, _: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
            down, up = self.downs[at].to(output.dtype), self.ups[at].to(output.dtype)
            changed: Tensor = output + arguments[0] @ down.T @ up.T
            return changed

        with ExitStack() as hooks:
            for at, layer in enumerate(self._layers.values()):
                hooks.enter_context(layer.register_forward_hook(partial(add, at)))
            yield

    @torch.no_grad()
    def merge(self) -> list[str]:
        """Add it into the model's own weights, and name those."""
        for layer, down, up in zip(self._layers.values(), self.downs, self.ups, strict=True):
            _weight(layer).copy_(_weight(layer) + up @ down)
        return [f"{name}.weight" for name in self._layers]

    def _take(self, tensors: Mapping[str, Tensor]) -> None:
        layers = self._model.linear_layers().items()
        self._layers = {name: layer for name, layer in layers if f"{name}.A" in tensors}
        self.downs, self.ups = (
            nn.ParameterList(
                tensors[f"{name}.{part}"].to(self._model.device) for name in self._layers
            )
            for part in "AB"
        )
        self.downs.requires_grad_(False)


def _weight(layer: nn.Linear) -> Tensor:
    """[outputs, inputs]"""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight


def _moments(
    model: LanguageModel, layers: Mapping[str, nn.Linear], batches: Iterable[TokenBatch]
) -> dict[str, Tensor]:
    """[width, width] for each layer that reads every position, which an expert does not.

    They are kept on the CPU, since those of a large model take gigabytes.
    """
    sums, last = dict[str, Tensor](), list[Tensor]()

    def add(is_text: Tensor, name: str, _: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        if arguments[0].shape[:-1] == is_text.shape:
            if not last or last[0] is not arguments[0]:  # Gate and up read the same tensor.
                rows = arguments[0][is_text].float()
                last[:] = arguments[0], (rows.T @ rows / len(rows)).cpu()
            sums[name] = sums.get(name, 0) + last[1]

    for batch in batches:
        with ExitStack() as hooks:
            for name, layer in layers.items():
                hook = partial(add, (batch.labels != IGNORED).to(model.device), name)
                hooks.enter_context(layer.register_forward_pre_hook(hook))
            model.states(batch.inputs)
    return sums


def _ridged(moment: Tensor) -> Tensor:
    return moment + _RIDGE * moment.diagonal().median() * torch.eye(len(moment))


def _directions(wanted: Tensor, spared: Tensor, rank: int) -> Tensor:
    """[rank, width]"""
    whitening = torch.linalg.inv(torch.linalg.cholesky(spared.double())).float()
    found: Tensor = torch.linalg.eigh(whitening @ wanted @ whitening.T)[1][:, -rank:].T @ whitening
    return found
