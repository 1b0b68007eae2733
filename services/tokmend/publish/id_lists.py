"""A generation config's lists of ids keep their meaning, where new tokens spell the same text."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tokmend.report.tokenizer import NewToken

Ids = tuple[int, ...]
_LISTS = ("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens")


def respell_id_lists(config: Path, tokens: Sequence[NewToken]) -> None:
    settings: dict[str, Any] = json.loads(config.read_bytes()) if config.exists() else {}
    if not any(map(settings.get, _LISTS)):
        return
    spell = _Speller(tokens)
    if words := settings.get("bad_words_ids"):
        settings["bad_words_ids"] = [*dict.fromkeys(each for word in words for each in spell(word))]
    if isinstance(biases := settings.get("sequence_bias"), list):
        known = {each: bias for word, bias in biases for each in spell(word)}
        settings["sequence_bias"] = [*(known | {tuple(w): bias for w, bias in biases}).items()]
    for name, pieces in (("suppress_tokens", None), ("begin_suppress_tokens", 1)):
        if listed := set(settings.get(name) or ()):
            holding = (each.id for each in tokens if listed.intersection(each.old_ids[:pieces]))
            settings[name] = sorted(listed.union(holding))
    config.unlink()  # It can be a link to a stage's own file.
    config.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


class _Speller:
    def __init__(self, tokens: Sequence[NewToken]) -> None:
        self._holding: dict[int, list[NewToken]] = defaultdict(list)
        for token in tokens:
            for piece in set(token.old_ids):
                self._holding[piece].append(token)

    def __call__(self, word: Sequence[int], *, is_start: bool = True) -> Iterator[Ids]:
        """Yield each run of ids that writes these old ones. Its first and last may hold more."""
        if not word:
            yield ()
            return
        yield from ((word[0], *rest) for rest in self(word[1:], is_start=False))
        for token in self._holding.get(word[0], ()):
            for at in range(len(token.old_ids) if is_start else 1):
                if (held := token.old_ids[at : at + len(word)]) == tuple(word[: len(held)]):
                    yield from ((token.id, *r) for r in self(word[len(held) :], is_start=False))
