"""Writing the finished checkpoint: the source's own files, with the changed tensors replaced."""

import json
import math
import shutil
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from tokmend.errors import InputError
from tokmend.model.checkpoint.grow import Growth, vocabulary_axes
from tokmend.model.checkpoint.load import LanguageModel, untied
from tokmend.model.checkpoint.stored import CONFIG, StoredCheckpoint
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.source.files import SINGLE_WEIGHTS, WEIGHTS_INDEX

CHECKPOINT = "checkpoint"


def save_checkpoint(
    model: LanguageModel,
    growth: Growth,
    changed: Collection[str],
    folder: Path,
    *,
    link: bool = False,
) -> None:
    """`changed` names the parameters that were trained, other than the vocabulary-sized ones.

    One shard is in memory at a time. The model is left rounded as its files are. With `link`, the
    shards that do not change are symbolic links to the source's.
    """
    stored, state = model.stored, model.module.state_dict(keep_vars=True)
    folder.mkdir(parents=True)
    axes = vocabulary_axes(model, growth.rows_before)
    names = {name: model.stored_name(name) for name in {*changed, *axes}}
    replaced = {stored_name: state[name] for name, stored_name in names.items() if stored_name}
    added = _new_head(model, replaced)
    written = {id(tensor) for tensor in (*replaced.values(), *added.values())}
    # BART's bias is zero where it is not stored.
    if lost := [name for name in axes if id(state[name]) not in written and state[name].any()]:
        message = f"{lost[0]} is stored in another form than it is loaded in, so it cannot grow"
        raise InputError("model-unsupported", f"{message}; pass --tokenizer-only")
    unknown = _unknown_vocabulary_tensors(model, growth)
    replaced |= _copies(model, unknown)
    home = _stored_matrix(model, model.embedding.weight)
    uses, shared = Counter(map(id, replaced.values())), dict[int, Tensor]()

    def rounded(old: Tensor, new: Tensor) -> Tensor:
        """A tensor that is stored twice is rounded once, so that its copies are equal."""
        if uses[id(new)] == 1:
            return _like(old, new)
        if id(new) not in shared:
            shared[id(new)] = _like(old, new)
        return shared[id(new)].to(old.dtype, copy=True)

    for file in stored.files:
        edited = [name for name in {*replaced, *unknown} if stored.tensors[name].file == file]
        if not edited:
            (_link if link else shutil.copyfile)(stored.folder / file, folder / file)
            continue
        shard = load_file(stored.folder / file)
        heads = {name: _like(shard[home], new) for name, new in added.items() if home in shard}
        for name in edited:
            old = shard[name]
            shard[name] = rounded(old, replaced[name]) if name in replaced else growth.grown(old)
        save_tensors(shard | heads, folder / file, metadata={"format": "pt"})
    config = growth.patched(stored.config)
    _write_json(folder / CONFIG, untied(config) if _has_own_head(model) else config)
    if stored.files != [SINGLE_WEIGHTS]:
        _write_index(stored, folder)


def _like(old: Tensor, new: Tensor) -> Tensor:
    """Give `new` in the dtype of `old`, with the digits that loading `old` as bf16 took away."""
    new = new.data
    if not old.is_floating_point():
        return new.to("cpu", old.dtype)
    whole = new.to("cpu", copy=True)
    if torch.finfo(old.dtype).eps < torch.finfo(new.dtype).eps:
        whole = whole.to(torch.promote_types(old.dtype, torch.float32))
        kept = whole[tuple(map(slice, old.shape))]
        kept.sub_(old.to(new.dtype)).add_(old)
    rounded = whole.to(old.dtype).contiguous()
    new.copy_(rounded)
    return rounded


def _link(original: Path, link: Path) -> None:
    link.symlink_to(original.resolve())


def _has_own_head(model: LanguageModel) -> bool:
    return model.kind == "causal" and not model.tied


def _stored_matrix(model: LanguageModel, weight: Tensor) -> str:
    """A matrix that was tied can be stored under the other one's name alone."""
    names = [name for each in (weight, *model.matrices) for name in model.names_of(each)]
    return next(filter(None, map(model.stored_name, names)), "")


def _new_head(model: LanguageModel, replaced: dict[str, Tensor]) -> dict[str, Tensor]:
    """After untying, give whichever of the two matrices the source does not store."""
    unstored = [each for each in model.matrices if all(each is not t for t in replaced.values())]
    if len(unstored) == len(model.matrices):
        return {}
    return {model.new_name(model.names_of(weight)[0]): weight for weight in unstored}


def _unknown_vocabulary_tensors(model: LanguageModel, growth: Growth) -> list[str]:
    """Find those that only other runtimes load, like a multi-token prediction head."""
    loaded = set(model.stored_names.values())
    return [
        name
        for name, tensor in model.stored.tensors.items()
        if tensor.shape[:1] == (growth.rows_before,) and name not in loaded
    ]


def _copies(model: LanguageModel, unknown: list[str]) -> dict[str, Tensor]:
    """A tensor that was equal to the embedding or the head stays so. Its name tells which."""
    stored, copies = model.stored, dict[str, Tensor]()
    for name in unknown:
        for weight in model.matrices[:: -1 if "head" in name else 1]:
            original = _stored_matrix(model, weight)
            if original and stored.tensor(name).equal(stored.tensor(original)):
                copies.setdefault(name, weight)
    return copies


def _write_index(source: StoredCheckpoint, folder: Path) -> None:
    weight_map, size, parameters = {}, 0, 0
    for file in source.files:
        for name, tensor in load_file(folder / file).items():
            weight_map[name] = file
            size += tensor.nbytes
            parameters += math.prod(tensor.shape)
    metadata = {"total_parameters": parameters, "total_size": size}
    _write_json(folder / WEIGHTS_INDEX, {"metadata": metadata, "weight_map": weight_map})


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
