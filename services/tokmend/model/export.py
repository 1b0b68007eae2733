"""Writing the finished checkpoint: the source's own files, with the changed tensors replaced."""

import json
import math
import shutil
from collections.abc import Collection
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from tokmend.model.growth import Growth, vocabulary_axes
from tokmend.model.network import Network
from tokmend.model.stored import CONFIG, Stored
from tokmend.source.files import SINGLE_WEIGHTS, WEIGHTS_INDEX


def export(network: Network, growth: Growth, changed: Collection[str], folder: Path) -> None:
    """`changed` names the parameters that were trained, other than the vocabulary-sized ones.

    One shard is in memory at a time. The network is left rounded as its files are.
    """
    stored = network.stored
    folder.mkdir(parents=True)
    state = network.module.state_dict()
    names = {name: network.stored_name(name) for name in {*changed, *vocabulary_axes(network)}}
    replaced = {stored_name: state[name] for name, stored_name in names.items() if stored_name}
    added = _new_head(network, replaced)
    unknown = _unknown_vocabulary_tensors(network, growth, replaced)
    prefix = _missing_prefix(network) if added else ""
    home = _embedding_name(network)
    for file in stored.files:
        edited = [name for name in (*replaced, *unknown) if stored.tensors[name].file == file]
        if not edited and not prefix:
            shutil.copyfile(stored.folder / file, folder / file)
            continue
        shard = load_file(stored.folder / file)
        heads = {name: _like(shard[home], new) for name, new in added.items() if home in shard}
        for name in edited:
            old = shard[name]
            shard[name] = growth.grown(old) if name in unknown else _like(old, replaced[name])
        shard = {prefix + name: tensor for name, tensor in shard.items()}
        save_file(shard | heads, folder / file, metadata={"format": "pt"})
    config = growth.patched(stored.config)
    if network.kind == "causal" and not network.tied:
        config["tie_word_embeddings"] = False
    _write_json(folder / CONFIG, config)
    if stored.files != [SINGLE_WEIGHTS]:
        _write_index(stored, folder)


def _like(old: Tensor, new: Tensor) -> Tensor:
    """`new` in the dtype of `old`, with the digits that loading `old` as bf16 took away."""
    whole = new.to("cpu", copy=True)
    if torch.finfo(old.dtype).eps < torch.finfo(new.dtype).eps:
        whole = whole.to(torch.promote_types(old.dtype, torch.float32))
        kept = whole[tuple(map(slice, old.shape))]
        kept.sub_(old.to(new.dtype)).add_(old)
    rounded = whole.to(old.dtype).contiguous()
    new.copy_(rounded)
    return rounded


def _embedding_name(network: Network) -> str:
    """A tied matrix can be stored under the head's name alone."""
    names = network.names_of(network.embedding.weight)
    names += network.names_of(network.head.weight)
    return next(filter(None, map(network.stored_name, names)))


def _new_head(network: Network, replaced: dict[str, Tensor]) -> dict[str, Tensor]:
    """After untying, whichever of the two matrices the source does not store."""
    added = {}
    for weight in (network.embedding.weight, network.head.weight):
        names = network.names_of(weight)
        if not any(network.stored_name(name) in replaced for name in names):
            added[names[0]] = weight.data
    return added


def _missing_prefix(network: Network) -> str:
    """transformers 4 refuses a head beside names that lack the base model's prefix."""
    prefix = f"{network.module.base_model_prefix}."
    return "" if any(name.startswith(prefix) for name in network.stored.tensors) else prefix


def _unknown_vocabulary_tensors(
    network: Network, growth: Growth, replaced: dict[str, Tensor]
) -> list[str]:
    """Stored for other runtimes and never loaded here, like a multi-token prediction head."""
    loaded = set(map(network.stored_name, network.module.state_dict()))
    return [
        name
        for name, tensor in network.stored.tensors.items()
        if tensor.shape[:1] == (growth.rows_before,) and name not in {*loaded, *replaced}
    ]


def _write_index(source: Stored, folder: Path) -> None:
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
