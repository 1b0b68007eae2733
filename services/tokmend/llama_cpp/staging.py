"""Lay a repaired model out as llama.cpp's converter expects it, without touching the repo."""

import json
from pathlib import Path

from tokmend.filenames import NEW_TOKENS, TOKENIZER
from tokmend.llama_cpp.changes import MERGES, TOKENS, merge_scores
from tokmend.llama_cpp.header import Changes, Header
from tokmend.report.source import Source
from tokmend.source.fetch import fetch_json, fetch_weights
from tokmend.tokenizer.format.file import TokenizerFile

_SETTINGS = "tokenizer_config.json"


def stage(source: Source, tokenizer: TokenizerFile, folder: Path) -> dict[str, int]:
    """Fill `folder`, and return the tokens that were hidden from the converter."""
    own: dict[str, bytes] = {}
    hidden: dict[str, int] = {}
    settings = dict(fetch_json(source, _SETTINGS))
    if "chat_template.jinja" in source.files:  # transformers prefers this, and the converter not.
        settings.pop("chat_template", None)
    if tokenizer.family == "sentencepiece-bpe" and tokenizer.model.get("byte_fallback"):
        own["tokenizer.model"] = sentencepiece_model(tokenizer)
    if tokenizer.family == "byte-level-bpe":
        listed = fetch_json(source, NEW_TOKENS).get("tokens", ())
        ids = {token["id"] for token in listed if token["kind"] != "woken"}
        ids -= {token["id"] for token in tokenizer.added_tokens}
        hidden = {token: at for token, at in tokenizer.vocab.items() if at in ids}
        own[TOKENIZER] = _without(tokenizer, hidden).json
        if source.model_type == "phi3":  # This name is how the converter tells Phi-4 from Phi-3.
            settings["tokenizer_class"] = "GPT2Tokenizer"
    own[_SETTINGS] = json.dumps(settings).encode()
    folder.mkdir(parents=True)
    for name, content in own.items():
        (folder / name).write_bytes(content)
    for path in fetch_weights(source).iterdir():
        if path.name not in own:
            (folder / path.name).symlink_to(path.resolve())
    return hidden


def restoring(header: Header, tokenizer: TokenizerFile, hidden: dict[str, int]) -> Changes:
    tokens = list(header.values[TOKENS])
    for token, at in hidden.items():
        tokens[at] = token.encode()
    return {TOKENS: tokens, MERGES: [" ".join(merge).encode() for merge in tokenizer.merges]}


def sentencepiece_model(tokenizer: TokenizerFile) -> bytes:
    """Write the pieces and their scores, which the converter reads for Gemma and Phi-3."""
    from sentencepiece import sentencepiece_model_pb2

    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type, model.trainer_spec.byte_fallback = model.trainer_spec.BPE, True
    names = {at: token for token, at in tokenizer.ids.items()}
    kinds = {t["id"]: "CONTROL" if t["special"] else "USER_DEFINED" for t in tokenizer.added_tokens}
    kinds |= dict.fromkeys(tokenizer.byte_ids, "BYTE") | {tokenizer.unknown_id: "UNKNOWN"}
    for at, score in enumerate(merge_scores(tokenizer, tokenizer.size)):
        kind = kinds.get(at, "NORMAL" if at in names else "UNUSED")
        model.pieces.add(piece=names.get(at, f"[PAD{at}]"), score=score, type=kind)
    return bytes(model.SerializeToString())


def _without(tokenizer: TokenizerFile, hidden: dict[str, int]) -> TokenizerFile:
    """The converter knows a tokenizer by its ids for a text with Chinese, Bulgarian and Khmer."""
    vocab = {
        f"[NEW{at}]" if token in hidden else token: at for token, at in tokenizer.vocab.items()
    }
    merges = [
        written
        for written, (left, right) in zip(tokenizer.model["merges"], tokenizer.merges, strict=True)
        if hidden.keys().isdisjoint((left, right, left + right))
    ]
    return tokenizer.edited(model=tokenizer.model | {"vocab": vocab, "merges": merges})
