"""The lengths of many texts in one tokenizer's tokens, with each word encoded only once."""

import re
from collections.abc import Sequence

from tokenizers import Tokenizer

from tokmend.errors import InputError

_MOST_REMEMBERED_BYTES, _ENTRY_BYTES = 64 << 20, 120
_INNER_SPACE = re.compile("[^Ġ▁ ][Ġ▁ ]")
_PROBE = "It's 1 23, (no) \u200b a\x00 \x01 \u0301b \u00b4 c  d\n e \tf ▁ g▁ h. 말 を का। ok "


class Lengths:
    def __init__(self, engine: Tokenizer) -> None:
        engine.no_truncation()
        engine.no_padding()
        self._engine, self._known, self._bytes = engine, dict[str, int](), 0
        self._gap = _gap(engine)
        if self.of([_PROBE]) != self._encoded([_PROBE]):  # As where each text gets a first space.
            self._gap = re.compile("(?!)")

    def of(self, texts: Sequence[str]) -> list[int]:
        known = self._known
        if self._bytes > _MOST_REMEMBERED_BYTES:
            known.clear()
            self._bytes = 0
        lengths, unseen = dict.fromkeys(texts, 0), list[tuple[str, str]]()
        for text in lengths:
            # The split drops each later word's space, so here a space marks the first word.
            words = self._gap.split(" " + text)
            counts = [*map(known.get, words)]
            lengths[text] = sum(filter(None, counts))
            if None in counts:
                unseen += [(text, w) for w, n in zip(words, counts, strict=True) if n is None]
        fresh = [*{word for _, word in unseen}]
        spelled = [word[1:] if word[0] == " " else " " + word for word in fresh]
        known.update(zip(fresh, self._encoded(spelled), strict=True))
        self._bytes += _ENTRY_BYTES * len(fresh) + 2 * sum(map(len, fresh))
        for text, word in unseen:
            lengths[text] += known[word]
        return [lengths[text] for text in texts]

    def _encoded(self, texts: list[str]) -> list[int]:
        try:
            return [*map(len, self._engine.encode_batch_fast(texts, add_special_tokens=False))]
        except TypeError as error:
            message = "a request of the log holds half of a character; mend or remove it"
            raise InputError("corpus-undecodable", message) from error


def _gap(engine: Tokenizer) -> re.Pattern[str]:
    """Match a lone space, unless some token joins a space to the character that is before it."""
    added = engine.get_added_tokens_decoder().values()
    joining = [token.content + " " * token.rstrip for token in added]
    vocab = engine.get_vocab(with_added_tokens=False)
    for token in filter(_INNER_SPACE.search, vocab):
        joining += token.replace("▁", " "), engine.decode([vocab[token]])
    before = "".join({*re.findall(r"(\S) ", "\n".join(joining))})
    parts_of_any = "\x80-\U0010ffff" * ("\ufffd" in before)
    return re.compile(rf" (?<=[^\s▁{re.escape(before)}{parts_of_any}] )(?=[^\s▁])")
