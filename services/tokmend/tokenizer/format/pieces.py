"""Where tokens cut a text, and its characters."""

import re

from tokenizers import Tokenizer

from tokmend.tokenizer.format.bytelevel import unspell
from tokmend.tokenizer.format.file import SPACE


def show_pieces(tokenizer: Tokenizer, text: str) -> tuple[str, ...]:
    """Give one string for each token. A part of a character is shown as bytes, like `<0xE0>`."""
    ids = tokenizer.encode(text, add_special_tokens=False).ids
    tokens = [tokenizer.id_to_token(token_id) or "" for token_id in ids]
    if _is_byte_level(tokenizer):
        return tuple(show_bytes(unspell(token)) for token in tokens)
    return tuple(token.replace(SPACE, " ") for token in tokens)


def show_bytes(data: bytes) -> str:
    text = data.decode(errors="surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda byte: f"<0x{ord(byte[0]) & 0xFF:02X}>", text)


def continuing_ids(tokenizer: Tokenizer) -> list[int]:
    """Give the ids whose first byte goes on with a character that an earlier token began."""
    vocabulary = tokenizer.get_vocab(with_added_tokens=False).items()
    if _is_byte_level(tokenizer):
        return [at for name, at in vocabulary if b"\x80" <= unspell(name)[:1] < b"\xc0"]
    return [at for name, at in vocabulary if re.fullmatch("<0x[89AB][0-9A-F]>", name)]


def _is_byte_level(tokenizer: Tokenizer) -> bool:
    return "ByteLevel" in repr(tokenizer.decoder) + repr(tokenizer.pre_tokenizer)
