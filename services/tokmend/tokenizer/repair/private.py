"""Tokens that are learned from chats can give away what was said in them."""

import unicodedata
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import pairwise

import regex

from tokmend.corpus.words import Words

LEAST_CONVERSATIONS = 10
"""A token that only chats hold must stand in this many."""

_WORD = regex.compile(r"[\p{L}\p{M}\u200c\u200d]{2,}")
_NUMBER = regex.compile(r"\p{Nd}{3,}")
_MOSTLY, _SHORTEST_STEM = 0.8, 4
_CONVERSATIONS_READ = 20_000


class Names:
    """The words that conversations use like names, and their numbers of three digits or more."""

    def __init__(self, conversations: Sequence[str]) -> None:
        self._has_chats = bool(conversations)
        self.words = _names(conversations[:_CONVERSATIONS_READ])
        numbers = Counter(n for text in conversations for n in set(_NUMBER.findall(text)))
        self.numbers = {n for n, count in numbers.items() if count >= LEAST_CONVERSATIONS}

    def is_private(self, token: bytes) -> bool:
        text = token.decode(errors="ignore").strip() if self._has_chats else ""
        return text in self.words or bool(_NUMBER.search(text))


def without(words: Set[str], text: str) -> str:
    """Take words out of a text, with any endings, so that no token spells most of one either."""

    def unless_listed(found: regex.Match[str]) -> str:
        word = found[0]
        stems = (word[:end] for end in range(_SHORTEST_STEM, min(len(word), 30)))
        return "\n" if word in words or not words.isdisjoint(stems) else word

    return _WORD.sub(unless_listed, text) if words else text


def spellings(entries: Sequence[str]) -> set[str]:
    """An excluded entry is meant in any letter case and normal form."""
    cased = {form for each in entries for form in (each, each.lower(), each.title(), each.upper())}
    return cased | {unicodedata.normalize(form, each) for each in cased for form in ("NFC", "NFD")}


def without_entries(words: Words, entries: Set[str]) -> Words:
    """Count no word of an excluded entry that is short enough to be a name."""
    names = {word for each in map(_WORD.findall, entries) if len(each) <= 3 for word in each}
    groups = tuple((count, without(names, text)) for count, text in words.groups)
    return replace(words, groups=groups) if names else words


def _names(conversations: Sequence[str]) -> set[str]:
    """A name has a capital, or, in any script, is seldom seen apart from the words beside it."""
    words: Counter[str] = Counter()
    pairs: Counter[tuple[str, str]] = Counter()
    for text in conversations:
        lines = [_WORD.findall(line) for line in text.split("\n")]
        words.update({word for line in lines for word in line})
        pairs.update({pair for line in lines for pair in pairwise(line)})
    names = {word for word in words if word.istitle() and word.lower() not in words}
    bound = [(pair, count / _MOSTLY) for pair, count in pairs.items() if count > 2]
    followed = {first for (first, _), most in bound if words[first] <= most}
    names |= followed & {second for (_, second), most in bound if words[second] <= most}
    names.update(*(pair for pair, most in bound if max(map(words.__getitem__, pair)) <= most))
    return {name for name in names if words[name] >= LEAST_CONVERSATIONS}
