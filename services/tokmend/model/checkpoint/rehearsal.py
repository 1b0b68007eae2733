"""Growing, saving and reloading a model before any training, to refuse a family that breaks."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tokmend.errors import InputError
from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel, refusing
from tokmend.model.checkpoint.probe import differ, logits_of
from tokmend.model.checkpoint.save import CHECKPOINT, save_checkpoint
from tokmend.model.checkpoint.stored import StoredCheckpoint
from tokmend.model.checkpoint.verify import header_faults, loaded_fault
from tokmend.model.device import best_device
from tokmend.report.tokenizer import NewToken

_POSITIONS = 12
_MOST_LEAK = {True: 1e-4, False: 0.05}
"""A later token may move a causal model's logits by this share, in float32 and otherwise."""


def rehearse(source: Path, tokens: Sequence[NewToken], scratch: Path) -> None:
    """The last new id is made a twin of an old one, and must then be read just as that one is."""
    if not tokens:
        return
    device = best_device()
    model = LanguageModel.load(source, device)
    kind, base, last = model.kind, model.stored, max(tokens, key=lambda token: token.id)
    old_ids = _old_ids(tokens, model.rows)
    if kind == "causal" and _sees_ahead(model, old_ids):
        raise _refusal("reads ahead of the token that it predicts, so it is not a causal model")
    if kind == "causal":
        _try_cache(model, old_ids)
    twin = last.model_copy(update={"old_ids": (int(old_ids[0, 1]),)})
    growth = Growth.plan(model.rows, last.id + 1, [twin])
    before = logits_of(model, old_ids)
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name, CHECKPOINT)
        grow(model, growth, untie=kind == "causal")
        save_checkpoint(model, growth, (), folder, link=True)
        del model
        fault = next(header_faults(StoredCheckpoint.read(folder), base, last.id + 1), None)
        if fault is None:
            grown = LanguageModel.load(folder, device, kind)
            fault = loaded_fault(grown) or _meaning_fault(grown, old_ids, before, twin)
    if fault:
        raise _refusal(f"does not survive a larger vocabulary ({fault})")


def _old_ids(tokens: Sequence[NewToken], rows: int) -> Tensor:
    """The new tokens' old pieces are ordinary ids, which no model treats in a way of its own."""
    changed = {token.id for token in tokens}
    pieces = {i for token in tokens for i in token.old_ids if i < rows} - changed
    ids = sorted(pieces if len(pieces) > 1 else set(range(rows // 2, rows // 2 + 32)) - changed)
    return torch.tensor([(ids * _POSITIONS)[:_POSITIONS]])


def _sees_ahead(model: LanguageModel, ids: Tensor) -> bool:
    half = _POSITIONS // 2
    other = torch.cat([ids[:, :half], (ids[:, half:] + 1) % model.rows], 1)
    first, second = logits_of(model, torch.cat([ids, other]))[:, :half]
    limit = _MOST_LEAK[model.embedding.weight.dtype == torch.float32]
    return bool((first - second).float().norm() > limit * first.float().norm())


@torch.no_grad()
def _try_cache(model: LanguageModel, ids: Tensor) -> None:
    """Generation reads padded rows into a cache, and the evaluation would come to that last."""
    ids = ids.to(model.device)
    mask = (torch.arange(_POSITIONS, device=model.device) > 0).long()[None]
    with refusing("this model's own code fails on a padded row with its cache"):
        model.module(input_ids=ids, attention_mask=mask, use_cache=True)


def _meaning_fault(
    model: LanguageModel, old_ids: Tensor, before: Tensor, twin: NewToken
) -> str | None:
    with refusing("this model fails on a new id"), _CheckedLookups():
        after = logits_of(model, old_ids)
        with_twin = logits_of(model, old_ids.where(old_ids != twin.old_ids[0], twin.id))
    kept = torch.arange(before.shape[-1])
    kept = kept if model.kind == "embedding" else kept[kept != twin.id]
    if model.kind != "embedding" and after.shape[-1] <= twin.id:
        return "it gives the new ids no logits"
    if differ(before[..., kept], after[..., kept]):
        return "what it makes of the old ids depends on the vocabulary's size"
    if differ(after, with_twin):
        return "the meaning of an id depends on its position in the vocabulary"
    return None


class _CheckedLookups(TorchFunctionMode):
    """On CUDA, an id that is out of range would leave the whole process unable to use the GPU."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.embedding and (args[0] >= len(args[1])).any():
            raise IndexError(f"it has a second embedding, of only {len(args[1]):,} rows")
        return func(*args, **kwargs or {})


def _refusal(cause: str) -> InputError:
    return InputError("model-unsupported", f"this model {cause}; its weights cannot be adapted")
