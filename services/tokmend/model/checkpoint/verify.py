"""Promise 6: every id has a row, no matrix shrinks, dtype is kept, and a reload changes nothing."""

from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer

from tokmend.errors import InputError
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.probe import matches, probe
from tokmend.model.checkpoint.stored import StoredCheckpoint
from tokmend.model.device import best_device
from tokmend.report.quality import LogitsFingerprint
from tokmend.report.tokenizer import PromiseCheck
from tokmend.source.families import nested_configs

_KEPT = "every id has a row, no matrix shrank, dtype is kept, and logits are equal after a reload"
_UNCOMPARED = (
    "every id has a row, no matrix shrank, dtype is kept, and the weights load; "
    "logits were not compared, because no report records them"
)


def check_weights(folder: Path, base: Path, trained: LogitsFingerprint | None) -> PromiseCheck:
    """Check any finished folder. `trained` is from the model as it was before it was saved."""
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        size = max(tokenizer.get_vocab().values()) + 1
        headers = StoredCheckpoint.read(folder), StoredCheckpoint.read(base)
        if fault := next(header_faults(*headers, size), None):
            return promise(fault)
        model = LanguageModel.load(folder, best_device())
    except InputError as error:
        return promise(error.message)
    fault = loaded_fault(model)
    if fault is None and trained and not matches(trained, probe(model)):
        fault = "the logits differ from those of the model that the report describes"
    if fault is None and trained and trained.weights and trained.weights != model.stored.digest():
        fault = "the weights differ from those of the model that the report describes"
    return promise(fault, _KEPT if trained else _UNCOMPARED)


def promise(fault: str | None, kept: str = _KEPT) -> PromiseCheck:
    status = "broken" if fault else "kept"
    return PromiseCheck(number=6, name="Weights match", status=status, detail=fault or kept)


def header_faults(
    stored: StoredCheckpoint, base: StoredCheckpoint, vocabulary_size: int
) -> Iterator[str]:
    rows, base_rows = stored.rows or 0, base.rows
    if rows < vocabulary_size:
        yield f"the tokenizer has {vocabulary_size:,} ids, but the model has {rows:,} rows"
    for config in nested_configs(stored.config) if base_rows not in (rows, None) else ():
        for key in (key for key in config if "vocab_size" in key and config[key] == base_rows):
            yield f"a {key} in config.json is still {base_rows:,}"
    added = sorted(stored.tensors.keys() - base.tensors.keys())
    if len(added) > 1 and not _has_old_prefix(stored, base):  # Untying adds one.
        yield f"{added[0]} is not a name of the source's"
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


def _has_old_prefix(stored: StoredCheckpoint, base: StoredCheckpoint) -> bool:
    """Earlier releases untied GPT-2 and its like, and gave every name the model's prefix."""
    return {name.partition(".")[2] for name in stored.tensors} >= base.tensors.keys()


def loaded_fault(model: LanguageModel) -> str | None:
    """A config that claims tying makes some loaders drop a head that differs."""
    claims_tied = getattr(model.module.config, "tie_word_embeddings", False)
    if claims_tied and model.kind == "causal" and not _stored_head_is_tied(model):
        return "the config says that the embeddings are tied, but the stored head differs"
    if not all(parameter.isfinite().all() for parameter in model.module.parameters()):
        return "some weights are not finite"
    return None


def _stored_head_is_tied(model: LanguageModel) -> bool:
    names = model.names_of(model.embedding.weight) + model.names_of(model.head.weight)
    stored = {model.stored_name(name) or name for name in names} & model.stored.tensors.keys()
    first, *others = map(model.stored.tensor, stored)
    return all(matrix.equal(first) for matrix in others)
