"""Unicode's Script properties give the characters that a repair may touch."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

import regex
from fontTools.unicodedata import ScriptExtensions, Scripts

from tokmend.errors import InputError
from tokmend.request import JobRequest
from tokmend.scripts.languages import COMPOSITE_SCRIPTS, Language, all_languages, find_languages

JOINERS = "\u200c\u200d"
_NOT_SCRIPTS = ("Zinh", "Zyyy", "Zzzz")
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_LEAST_OWN_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Target:
    codes: tuple[str, ...]
    characters: frozenset[str]
    """These have the target's Script. For Latin, they are the language's own letters."""
    shared: frozenset[str]
    """The target uses these but does not own them: the danda, for example, and the joiners."""
    languages: tuple[Language, ...]
    """These are written in it: first those asked for, then the most spoken."""
    chosen: tuple[Language, ...]
    """These were asked for."""

    @property
    def language(self) -> Language | None:
        return next(iter(self.chosen), None)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(Scripts.NAMES[code] for code in self.codes)

    @property
    def writings(self) -> list[tuple[str, ...]]:
        """Group the codes that are written together, as Han and the kana are."""
        groups = sorted(COMPOSITE_SCRIPTS.values(), key=len, reverse=True)
        together = next((group for group in groups if set(group) <= set(self.codes)), ())
        return [*filter(None, [together]), *((c,) for c in self.codes if c not in together)]

    @property
    def title(self) -> str:
        return ", ".join([each.name for each in self.chosen] or self.names)

    @cached_property
    def pattern(self) -> regex.Pattern[str]:
        """This matches one target character."""
        return regex.compile(f"[{class_body(self.characters)}]")

    @cached_property
    def letters(self) -> list[str]:
        return _having(r"\p{L}", self.characters)

    @cached_property
    def own_marks(self) -> list[str]:
        return _having(r"\p{M}", self.characters)

    @cached_property
    def shared_marks(self) -> list[str]:
        return _having(r"\p{M}", self.shared)

    @property
    def sample(self) -> tuple[str, ...]:
        """Return the built-in text of the first language that has any."""
        return next((each.sample for each in self.languages if each.has_sample), ())

    def occurs_in(self, text: str) -> bool:
        return not self.characters.isdisjoint(text)

    def is_language_of(self, passage: str) -> bool:
        """Tell a passage of the target from one in another script that only quotes it."""
        if not self.occurs_in(passage):
            return False
        if "Latn" in self.codes:  # Most of its letters are not the target's own.
            return True
        own, letters = ("".join(each.findall(passage)) for each in (self._runs, _LETTERS))
        return len(own.encode()) >= _LEAST_OWN_SHARE * len(letters.encode())

    @cached_property
    def _runs(self) -> regex.Pattern[str]:
        return regex.compile(f"{self.pattern.pattern}+")


@lru_cache(maxsize=16)
def resolve_target(
    script: str | None, language: str | None = None, allow_ascii: bool = False
) -> Target:
    """Return the target for `Devanagari`, `deva` or `Han,Hiragana`, or the languages `ne,Tamil`."""
    queries = [query.strip() for query in language.split(",")] if language else []
    if script is None:
        named = [_choose_language(query, all_languages(), ()).writing for query in queries]
    else:
        named = [_script_code(name) for name in script.split(",")]
    codes = sorted({part for code in named for part in COMPOSITE_SCRIPTS.get(code, (code,))})
    written = [each for each in all_languages() if set(each.scripts) & set(codes)]
    forms = set(named) & COMPOSITE_SCRIPTS.keys()  # Plain Han names no one way of writing it.
    written.sort(key=lambda each: (sorted(each.scripts) != codes, each.writing not in forms))
    chosen = tuple(dict.fromkeys(_choose_language(query, written, codes) for query in queries))
    others = [code for code in codes if code != "Latn"]
    characters = set(_members(Scripts, lambda code: code in others))
    if "Latn" in codes:
        latin = [each for each in chosen if each.writing == "Latn"]
        characters |= _latin_letters(latin or chosen, allow_ascii, alone=not others)
    used = set(_members(ScriptExtensions, lambda users: users and not users.isdisjoint(codes)))
    return Target(
        codes=tuple(codes),
        characters=frozenset(characters),
        shared=frozenset((used | set(JOINERS)) - characters),
        languages=tuple(dict.fromkeys((*chosen, *written))),
        chosen=chosen,
    )


def target_of(script: str | None, language: str | None, request: JobRequest) -> Target:
    """A diagnosis changes nothing, so it may name a language that is written in ASCII."""
    try:
        return resolve_target(script, language, request.allow_ascii)
    except InputError as error:
        if error.code != "ascii-language" or request.kind == "repair":
            raise
        return resolve_target(script, language, allow_ascii=True)


def class_body(characters: Iterable[str]) -> str:
    """`a`, `b`, `c`, `x` give `a-cx`. Literal characters read the same in every regex engine."""
    points = enumerate(sorted(map(ord, characters)))
    runs = ([point for _, point in run] for _, run in groupby(points, lambda at: at[1] - at[0]))
    return "".join(chr(run[0]) + (f"-{chr(run[-1])}" if len(run) > 1 else "") for run in runs)


def _having(unicode_property: str, characters: Iterable[str]) -> list[str]:
    return regex.findall(unicode_property, "".join(sorted(characters)))


def _members(table: Any, wanted: Any) -> Iterator[str]:
    ends = [*table.RANGES[1:], 0x110000]
    for start, end, value in zip(table.RANGES, ends, table.VALUES, strict=True):
        if wanted(value):
            yield from map(chr, range(start, end))


def _script_code(name: str) -> str:
    names = {title: code for code, title in Scripts.NAMES.items() if code not in _NOT_SCRIPTS}
    names |= {code: code for code in (*names.values(), *COMPOSITE_SCRIPTS)}
    titles = {_loose(title): title for title in names}
    if _loose(name) in titles:
        return str(names[titles[_loose(name)]])
    if languages := find_languages(name) if len(name.strip()) > 3 else None:
        way_out = f"it is a language, so give it as one: --language {languages[0].code}"
    elif nearest := difflib.get_close_matches(_loose(name), titles, n=1, cutoff=0.6):
        way_out = f"did you mean {titles[nearest[0]]}?"
    else:
        way_out = "give a Unicode script name or ISO 15924 code, such as Devanagari or Deva"
    raise InputError("unknown-script", f"{name.strip()!r} is not a script; {way_out}")


def _loose(name: str) -> str:
    return regex.sub(r"[\s_-]", "", name).casefold()


def _script_names(codes: Sequence[str]) -> str:
    return ",".join(Scripts.NAMES.get(code, code) for code in codes)


def _choose_language(query: str, written: Sequence[Language], codes: Sequence[str]) -> Language:
    found = find_languages(query)
    if match := next((each for each in written if each in found), None):
        return match
    if found:
        raise InputError(
            "language-script-mismatch",
            f"{found[0].name} is written in {_script_names(found[0].scripts)}, not "
            f"{_script_names(codes)}; change the script or the language",
        )
    nearest = difflib.get_close_matches(query.title(), [each.name for each in written], n=1)
    way_out = f"did you mean {nearest[0]}?" if nearest else "give an ISO 639 code or English name"
    raise InputError("unknown-language", f"{query!r} is not a known language; {way_out}")


def _latin_letters(languages: Sequence[Language], allow_ascii: bool, *, alone: bool) -> set[str]:
    if not languages:
        raise InputError(
            "language-required",
            "Latin is English's script too, so it needs a language, such as --language pl",
        )
    alphabets = {letter for language in languages for letter in language.letters}
    latin = alphabets & set(_members(Scripts, lambda code: code == "Latn"))
    letters = {letter for letter in latin if not letter.isascii()}
    if allow_ascii:
        return letters | set(filter(str.isalpha, map(chr, range(128))))
    if alone and not letters:
        raise InputError(
            "ascii-language",
            f"{languages[0].name} is written in ASCII, so a repair would change English and "
            "code too; add --allow-ascii to accept that",
        )
    return letters
