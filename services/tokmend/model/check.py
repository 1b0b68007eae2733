"""Promise 6: every id has a row, no matrix shrinks, dtype is kept, and a reload changes nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from tokmend.errors import InputError
from tokmend.model.stored import Stored
from tokmend.report.tokenizer import PromiseCheck

if TYPE_CHECKING:
    from tokmend.model.network import Network

_KEPT = "every id has a row, no matrix shrank, dtype is kept, and logits are equal after a reload"


def check_weights(folder: Path, base: Path) -> PromiseCheck:
    """Check any finished folder. torch is imported only once the headers are found right."""
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        size = max(tokenizer.get_vocab().values()) + 1
        fault = next(header_faults(Stored.read(folder), Stored.read(base), size), None)
        return promise(fault or _reload_fault(folder))
    except InputError as error:
        return promise(error.message)


def promise(fault: str | None) -> PromiseCheck:
    status = "broken" if fault else "kept"
    return PromiseCheck(number=6, name="Weights match", status=status, detail=fault or _KEPT)


def header_faults(stored: Stored, base: Stored, vocabulary_size: int) -> Iterator[str]:
    rows, base_rows = stored.config.get("vocab_size", 0), base.config.get("vocab_size")
    if rows < vocabulary_size:
        yield f"the tokenizer has {vocabulary_size:,} ids, but the model has {rows:,} rows"
    unprefixed = {name.partition(".")[2]: tensor for name, tensor in stored.tensors.items()}
    for name, old in base.tensors.items():
        new = stored.tensors.get(name) or unprefixed.get(name)
        if new is None:
            yield f"{name} is missing"
        elif new.dtype != old.dtype:
            yield f"{name} was {old.dtype} and is now {new.dtype}"
        elif len(new.shape) != len(old.shape) or any(map(int.__lt__, new.shape, old.shape)):
            yield f"{name} shrank from {old.shape} to {new.shape}"
        elif len(old.shape) == 2 and old.shape[0] == base_rows and new.shape[0] != rows:
            yield f"{name} has {new.shape[0]:,} rows, but the config says {rows:,}"


def loaded_fault(network: "Network") -> str | None:
    """A config that claims tying makes some loaders drop a head that differs."""
    claims_tied = getattr(network.module.config, "tie_word_embeddings", False)
    if claims_tied and network.kind == "causal" and not _stored_head_is_tied(network):
        return "the config says that the embeddings are tied, but the stored head differs"
    if not all(parameter.isfinite().all() for parameter in network.module.parameters()):
        return "some weights are not finite"
    return None


def _stored_head_is_tied(network: "Network") -> bool:
    from safetensors import safe_open

    stored = network.stored
    names = network.names_of(network.embedding.weight) + network.names_of(network.head.weight)
    matrices = []
    for name in set(filter(None, map(network.stored_name, names))):
        with safe_open(stored.folder / stored.tensors[name].file, "pt") as shard:
            matrices.append(shard.get_tensor(name))
    return all(matrix.equal(matrices[0]) for matrix in matrices[1:])


def _reload_fault(folder: Path) -> str | None:
    from tokmend.model.device import Device
    from tokmend.model.network import Network
    from tokmend.model.probe import differ, probe

    network = Network.load(folder, Device.best())
    fault, logits = loaded_fault(network), probe(network)
    del network
    if fault is None and differ(logits, probe(Network.load(folder, Device.best()))):
        return "the logits differ from one load to the next"
    return fault
