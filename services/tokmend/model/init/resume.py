"""Starting from a finished repair, while the original stays the frozen base and the teacher."""

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from tokmend.errors import InputError
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.dataset import Dataset
from tokmend.model.data.objective import IGNORED
from tokmend.model.init.bigrams import BigramFactors
from tokmend.model.init.output_rows import spectrum_of, whitening_of
from tokmend.model.init.rows import InitialRows, batches_for

_MOST_CHANGED_ROWS = 0.98
_TARGET_STATES, _ENGLISH_STATES = 3, 1
_SPARE_RANK, _ITERATIONS = 8, 4


def require_original(model: LanguageModel, finished: LanguageModel) -> None:
    """A repair leaves the input rows of other scripts as they were in its original."""
    before, after = model.embedding.weight, finished.embedding.weight[: model.rows]
    if before.shape != after.shape or (before != after).any(1).float().mean() > _MOST_CHANGED_ROWS:
        message = "the repair to resume was not made from this model; give its own original"
        raise InputError("wrong-base", message)


def finished_rows(finished: LanguageModel, dataset: Dataset, factors: BigramFactors) -> InitialRows:
    """A head of its own is trained through the whitening of the states, as it was before."""
    if finished.tied or finished.kind != "causal":
        return InitialRows.of(finished, dataset.stats, factors)
    batches = [
        *batches_for(dataset.objective, dataset.text_rows(0), _TARGET_STATES),
        *batches_for(dataset.objective, dataset.plain_replay_rows(0), _ENGLISH_STATES),
    ]
    states = torch.cat([finished.states(b.inputs)[b.labels != IGNORED] for b in batches]).float()
    whitening = whitening_of(*spectrum_of(states)).float().to(states.device)
    return InitialRows.of(finished, dataset.stats, factors, whitening)


def merged_lora(model: LanguageModel, finished: LanguageModel, rank: int) -> dict[str, Tensor]:
    """Recover the LoRA that was merged: the SVD of each layer's change, cut to the same rank."""
    tensors = {}
    for name, layer in model.linear_layers().items() if rank else ():
        change = finished.module.get_submodule(name).weight.float() - layer.weight
        change = change.T if isinstance(layer, Conv1D) else change
        if change.any():
            size = min(rank + _SPARE_RANK, *change.shape)
            left, values, right = torch.svd_lowrank(change, size, _ITERATIONS)
            tensors[f"{name}.A"] = right.T[:rank].cpu().contiguous()
            tensors[f"{name}.B"] = (left * values)[:, :rank].cpu().contiguous()
    return tensors
