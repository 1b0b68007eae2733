"""Turn what the user typed into a pinned, described source, without downloading weights."""

import re
from collections.abc import Callable
from pathlib import Path

from tokmend import hub
from tokmend.addresses import model_id
from tokmend.errors import InputError
from tokmend.report.source import Source
from tokmend.source.fetch import fetch_file, fetch_json, weight_files
from tokmend.source.files import (
    MODULES,
    SINGLE_WEIGHTS,
    WEIGHTS_INDEX,
    has_tokenizer,
    is_chat_template,
    list_folder,
)
from tokmend.source.shape import count_parameters, read_shape
from tokmend.source.support import check_support

_HUB_ID = re.compile(
    r"(?:hf://)?(?P<repo>(?:\w[\w.-]*/)?\w[\w.-]*)/?"
    r"(?:@(?P<revision>\w[\w.+-]*(?:/\w[\w.+-]*)*))?",
    re.ASCII,
)
_CODES = {
    "hub-not-found": "model-not-found",
    "hub-forbidden": "model-not-found",
    "hub-gated": "model-gated",
}


def resolve(model: str, *, need_weights: bool) -> Source:
    """Describe a folder, or a Hub id with an optional `@revision`.

    An InputError has the code `model-not-found`, `model-gated`, `model-unsupported` or
    `model-damaged`. Without `need_weights`, only the tokenizer has to be usable.
    """
    return _resolve_local(model, need_weights) or resolve_on_hub(model, need_weights=need_weights)


def resolve_on_hub(model: str, *, need_weights: bool) -> Source:
    """Resolve a name that must never be taken for a folder."""
    repo, revision = split_hub_id(model)
    try:
        return _resolve_repo(repo, revision, need_weights)
    except InputError as error:
        raise InputError(_CODES.get(error.code, error.code), error.message) from error


def split_hub_id(model: str) -> tuple[str, str | None]:
    """`org/name@v2` gives `("org/name", "v2")`."""
    try:
        match = _HUB_ID.fullmatch(str(model_id(model)))
    except ValueError as error:
        raise InputError("model-not-found", f"{model}: {error}") from error
    if match is None:
        message = f"{model} is neither a folder nor a Hub id; give a model's folder, or OWNER/NAME"
        raise InputError("model-not-found", message)
    return match["repo"], match["revision"]


def _resolve_local(model: str, need_weights: bool) -> Source | None:
    try:
        folder = Path(model).expanduser().resolve()
        is_file, is_folder = folder.is_file(), folder.is_dir()
        files = list_folder(folder) if is_folder else ()
    except (OSError, RuntimeError) as error:
        raise InputError("model-not-found", f"cannot read {model} ({error})") from error
    if is_file:
        kind = "a GGUF file" if folder.suffix == ".gguf" else "a file"
        message = f"{model} is {kind}; give the folder or Hub id of a transformers model"
        raise InputError("model-unsupported", message)
    if not is_folder:
        return None
    source = Source(model=str(folder), revision=None, files=files)
    return _describe(source, need_weights, lambda: _count_on_disk(source, need_weights))


def _resolve_repo(repo: str, revision: str | None, need_weights: bool) -> Source:
    subject = f"model {repo}" + (f" at revision {revision}" if revision else "")
    try:
        info = hub.call(lambda api: api.model_info(repo, revision=revision), subject)
    except hub.UnreachableError:
        cached = _find_cached(repo, revision, need_weights)
        if cached is None:
            raise
        return _describe(cached, need_weights, lambda: _count_on_disk(cached, need_weights))
    files = tuple(sorted(sibling.rfilename for sibling in info.siblings or ()))
    source = Source(model=info.id, revision=info.sha, files=files)
    if info.gated and need_weights:
        # Small files can be in the cache from a time when the token had access.
        hub.call(lambda api: api.auth_check(info.id), subject)
    total = info.safetensors.total if info.safetensors else None
    described = _describe(source, need_weights, lambda: total)
    hub.remember_commit(info.id, revision, str(info.sha))
    return described


def _find_cached(repo: str, revision: str | None, need_weights: bool) -> Source | None:
    snapshot = hub.cached_snapshot(repo, revision)
    if snapshot is None:
        return None
    files = list_folder(snapshot)
    has_weights = SINGLE_WEIGHTS in files or WEIGHTS_INDEX in files
    if not has_tokenizer(files) or (need_weights and not has_weights):
        return None
    return Source(model=repo, revision=snapshot.name, files=files)


def _describe(source: Source, need_weights: bool, count: Callable[[], int | None]) -> Source:
    config = fetch_json(source, "config.json")
    check_support(source, config, need_weights=need_weights)
    shape = read_shape(config, count())
    if shape and MODULES in source.files:  # It has no head, whatever it was before.
        shape = shape.model_copy(update={"tied": True, "causal": False})
    settings = fetch_json(source, "tokenizer_config.json")
    is_chat = any(map(is_chat_template, source.files)) or bool(settings.get("chat_template"))
    found = {"model_type": config.get("model_type"), "shape": shape, "is_chat": is_chat}
    return source.model_copy(update=found)


def _count_on_disk(source: Source, need_weights: bool) -> int | None:
    try:
        names = weight_files(source)
        if not names or not set(names) <= set(source.files):
            return None
        return sum(count_parameters(fetch_file(source, name)) for name in names)
    except InputError:
        if need_weights:
            raise
        return None
