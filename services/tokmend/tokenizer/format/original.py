"""Read a source's tokenizer as one tokenizer.json, whatever files it is kept in."""

from collections.abc import Iterator

import orjson

from tokmend.errors import InputError
from tokmend.report.source import Source
from tokmend.source.fetch import fetch_file, fetch_json, fetch_small_files
from tokmend.source.files import is_chat_template
from tokmend.tokenizer.format import loader, specials
from tokmend.tokenizer.format.bytelevel import ALPHABET
from tokmend.tokenizer.format.file import (
    ADDED_TOKEN_FLAGS,
    Json,
    TokenizerFile,
    added_token,
    read_tokenizer,
)
from tokmend.tokenizer.format.loader_process import ROLES

_BYTE_CLASSES = ("ByT5", "Perceiver", "Blt")
_CONFIGS = (
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
)


def read_original(source: Source) -> TokenizerFile:
    settings = fetch_json(source, "tokenizer_config.json")
    if "tokenizer.json" in source.files:
        file = read_tokenizer(fetch_file(source, "tokenizer.json"))
        return _as_loaded(_with_declared_tokens(file, source, settings), source, settings)
    if str(settings.get("tokenizer_class")).startswith(_BYTE_CLASSES):
        return _plain_bytes()
    asked = loader.load(fetch_small_files(source), ["a"], is_source=True, convert=True)
    return TokenizerFile(orjson.loads(require_loaded(asked.result(), source).converted or ""))


def require_loaded(loaded: loader.Loaded, source: Source) -> loader.Loaded:
    if loaded.error:
        raise InputError(
            "unsupported-tokenizer",
            f"transformers cannot load the tokenizer of {source.model} ({loaded.error}); "
            "give a copy that has a tokenizer.json which it loads",
        )
    return loaded


def is_plain_bytes(file: TokenizerFile) -> bool:
    """Tell whether the model reads bytes, and has no vocabulary."""
    return file.family == "byte-level-bpe" and not file.merges and len(file.vocab) < 512


def specials_in_use(file: TokenizerFile, source: Source) -> frozenset[str]:
    configs = [fetch_json(source, name) for name in _CONFIGS]
    names = filter(is_chat_template, source.files)
    templates = [fetch_file(source, name).read_text("utf-8", "replace") for name in names]
    templates += [str(config.get("chat_template")) for config in configs]
    return specials.in_use(file, configs, "\n".join(templates))


def _as_loaded(file: TokenizerFile, source: Source, settings: Json) -> TokenizerFile:
    """Llama-2's file puts a space after each special token, which its class may not."""
    if settings.get("legacy") or not any(
        step["type"] == "Prepend" for step in file.normalizer_steps
    ):
        return file
    loaded = loader.load(fetch_small_files(source), ["a"], is_source=True, convert=True).result()
    built = orjson.loads(loaded.converted) if loaded.converted else file.data
    steps = {name: built.get(name) for name in ("normalizer", "pre_tokenizer", "decoder")}
    return file.edited(**steps)


def _with_declared_tokens(file: TokenizerFile, source: Source, settings: Json) -> TokenizerFile:
    """transformers adds tokens that only the configs name. Their ids must not be given away."""
    added = {token["content"]: token for token in file.added_tokens}
    ids = dict(file.ids)
    for name, declared_id, flags in _declared(source, settings):
        if name not in ids:
            ids[name] = max(max(ids.values()) + 1, declared_id)
        elif declared_id < 0:
            continue
        added[name] = added.get(name, added_token(name, ids[name])) | flags
    tokens = sorted(added.values(), key=lambda token: token["id"])
    if tokens == sorted(file.added_tokens, key=lambda token: token["id"]):
        return file
    return file.edited(added_tokens=tokens)


def _declared(source: Source, settings: Json) -> Iterator[tuple[str, int, dict[str, bool]]]:
    """Yield each token's text, id or -1, and flags, in the order that transformers adds them."""
    listed = settings.get("added_tokens_decoder") or {}
    for token_id in sorted(listed, key=int):
        token = listed[token_id]
        flags = {flag: token[flag] for flag in ADDED_TOKEN_FLAGS if flag in token}
        yield token["content"], int(token_id), flags
    if not listed:
        older = fetch_json(source, "added_tokens.json")
        yield from ((name, older[name], {}) for name in sorted(older, key=older.__getitem__))
        settings = settings | fetch_json(source, "special_tokens_map.json")
    named = [settings.get(f"{role}_token") for role in ROLES]
    for token in filter(None, [*named, *(settings.get("additional_special_tokens") or ())]):
        yield token["content"] if isinstance(token, dict) else token, -1, {"special": True}


def _plain_bytes() -> TokenizerFile:
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    step |= {"use_regex": False}
    vocab = {name: byte for byte, name in enumerate(ALPHABET)}
    model = {"type": "BPE", "vocab": vocab, "merges": []}
    return TokenizerFile({"pre_tokenizer": step, "decoder": step, "model": model})
