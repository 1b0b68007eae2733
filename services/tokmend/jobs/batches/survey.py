"""Find which models a batch covers, and which of them can be repaired. No weights are read."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tokmend import hub
from tokmend.errors import InputError
from tokmend.filenames import REPORT
from tokmend.jobs.batches.control import require_size
from tokmend.jobs.batches.fingerprint import fingerprint
from tokmend.jobs.batches.request import BatchRequest, is_folder
from tokmend.jobs.roots import confine_path
from tokmend.publish.licence import find_terms
from tokmend.report import figures
from tokmend.report.source import Source
from tokmend.source.fetch import fetch_file, fetch_json, weight_files
from tokmend.source.files import is_licence, is_small, is_vocabulary
from tokmend.source.metadata import CARD, read_metadata, strings
from tokmend.source.resolve import resolve, resolve_on_hub
from tokmend.source.support import check_support

if TYPE_CHECKING:
    from huggingface_hub import HfApi

_OUTPUT_FILES = {REPORT, "new_tokens.json"}


class _File(NamedTuple):
    """This has the two fields that are read of the Hub's description of a file."""

    size: int
    blob_id: str


def list_models(request: BatchRequest, max_items: int, chosen: Sequence[str] = ()) -> list[str]:
    """Return the ids that pass the filters, each once. A watch has `chosen` its own."""

    def select(models: Iterable[str]) -> list[str]:
        return list(itertools.islice(filter(request.selects, models), max_items + 1))

    if given := chosen or request.listed:
        models = select(dict.fromkeys(given))
    else:
        subject = request.org or f"collection {request.collection}"
        models = hub.call(lambda api: select(_listing(api, request)), subject)
    require_size(len(request.rows(models)), max_items)
    if not models:
        raise InputError(
            "batch-empty", "no model matches; check the name, the filters and the Hub token"
        )
    return sorted(set(models))


def list_commits(request: BatchRequest) -> dict[str, str | None]:
    """Return the latest commit of each model of an organisation, in one listing.

    Outputs of tokmend are left out, and so are empty repos, as an output is until its commit.
    """

    def listing(api: "HfApi") -> dict[str, str | None]:
        commits = {}
        for model in _models_of(api, str(request.org), expand=["sha", "siblings"]):
            files = {file.rfilename for file in model.siblings or ()} - {".gitattributes"}
            if files and not files >= _OUTPUT_FILES and request.selects(model.id):
                commits[model.id] = model.sha
        return commits

    return hub.call(listing, str(request.org))


def survey(model: str, request: BatchRequest, roots: Sequence[Path]) -> dict[str, Any]:
    """Return the fields that a model's items share. An InputError is the reason to skip it."""
    if is_folder(model):  # It is confined again, since a link can change after the submission.
        source = resolve(confine_path(model, roots), need_weights=False)
    else:
        source = resolve_on_hub(model, need_weights=False)
    if set(source.files) >= _OUTPUT_FILES:
        raise InputError("tokmend-output", f"{model} is an output of tokmend")
    if not request.tokenizer_only:
        check_support(source, fetch_json(source, "config.json"), need_weights=True)
    weights, shape = weight_files(source), source.shape
    if is_folder(model):
        files = _list_local_files(source, weights)
    else:
        files = hub.call(lambda api: _list_files(api, source), f"model {model}")
    # Where the Hub has not counted them, no usable checkpoint has more than one in two bytes.
    parameters = (shape and shape.parameters) or sum(
        files[name].size for name in weights if name in files
    ) // 2
    if request.max_parameters is not None and parameters > request.max_parameters:
        sizes = figures.compact(parameters), figures.compact(request.max_parameters)
        raise InputError("model-too-large", f"{model} has {sizes[0]} parameters, over {sizes[1]}")
    read = [name for name in files if name in weights or (is_small(name) and name != CARD)]
    return {
        "model": source.model,
        "revision": source.revision,
        "tokenizer": _identify(files, _tokenizer_files(source))[:12],
        "parameters": parameters or None,
        "content": _identify(files, read),
        "rows": shape and shape.rows,
        "parameters_per_token": shape and shape.parameters_per_token,
        "untying_parameters": shape.untying_parameters if shape else 0,
        "name_prefix": _name_prefix(source),
        "base_model": _base_model(source),
    }


def _listing(api: "HfApi", request: BatchRequest) -> Iterable[str]:
    if request.collection is None:
        return (model.id for model in _models_of(api, str(request.org)))
    items = api.get_collection(request.collection).items
    return (item.item_id for item in items if item.item_type == "model")


def _models_of(api: "HfApi", owner: str, **options: Any) -> Iterator[Any]:
    """List an owner's models, whatever the case in which its name was typed."""

    def spellings() -> Iterator[str]:
        yield from dict.fromkeys((owner, owner.lower()))
        found = (
            each.id.partition("/")[0] for each in api.list_models(search=f"{owner}/", limit=1000)
        )
        yield from itertools.islice((name for name in found if name.lower() == owner.lower()), 1)

    for name in spellings():
        models = iter(api.list_models(author=name, **options))
        if (first := next(models, None)) is not None:
            return itertools.chain([first], models)
    message = f"the Hub lists no model of {owner}; check the name, its case, and the Hub token"
    raise InputError("batch-empty", message)


def _list_files(api: "HfApi", source: Source) -> dict[str, Any]:
    entries = api.list_repo_tree(source.model, revision=source.revision, recursive=True)
    return {entry.path: entry for entry in entries if hasattr(entry, "blob_id")}


def _list_local_files(source: Source, weights: Sequence[str]) -> dict[str, _File]:
    """Weights are too large to hash here, so their size and time stand for them."""

    def describe(name: str) -> _File:
        path = fetch_file(source, name)
        status = path.stat()
        if name in weights:
            return _File(status.st_size, f"{status.st_size} {status.st_mtime_ns}")
        return _File(status.st_size, hashlib.sha256(path.read_bytes()).hexdigest())

    read = {*weights, *_tokenizer_files(source)}
    return {name: describe(name) for name in source.files if name in read or is_small(name)}


def _identify(files: dict[str, Any], names: Iterable[str]) -> str:
    return fingerprint({name: files[name].blob_id for name in names})


def _tokenizer_files(source: Source) -> list[str]:
    if "tokenizer.json" in source.files:
        return ["tokenizer.json"]
    return [name for name in source.files if is_vocabulary(name) or name == "tokenizer_config.json"]


def _name_prefix(source: Source) -> str | None:
    paths = [fetch_file(source, name) for name in source.files if name == CARD or is_licence(name)]
    return find_terms(paths[0].parent).name_prefix if paths else None


def _base_model(source: Source) -> str | None:
    """A merge names several bases, and is no fine-tune of any one."""
    metadata = read_metadata(fetch_file(source, CARD).parent) if CARD in source.files else {}
    bases = strings(metadata.get("base_model"))
    return bases[0] if len(bases) == 1 else None
