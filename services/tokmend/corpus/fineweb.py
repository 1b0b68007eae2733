"""Bounded samples of FineWeb-2 and FineWeb are streamed from the Hub."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tokmend.corpus.file import CorpusFile
from tokmend.corpus.hub_files import HubPath
from tokmend.corpus.read import as_lines, join_blocks
from tokmend.errors import InputError
from tokmend.hub import UnreachableError
from tokmend.scripts.languages import Language
from tokmend.scripts.target import Target

FINEWEB_2 = "HuggingFaceFW/fineweb-2"
FINEWEB = "HuggingFaceFW/fineweb"

_LANGUAGES_TRIED, _MOST_LANGUAGES = 10, 6
_OTHER_CODES = {("pa", "Arab"): "lah", ("zlm", "Latn"): "ms", ("zlm", "Arab"): "ms"}
"""ISO 639-3 files the Punjabi of Pakistan under Lahnda, and standard Malay apart from `zlm`."""


@dataclass(frozen=True)
class _Subset:
    """A language is sampled from its first file, in proportion to its weight."""

    name: str
    file: CorpusFile = field(compare=False)
    weight: float


@dataclass(frozen=True)
class HubText:
    """This is at most `max_bytes` of text. The same commit always gives the same bytes."""

    subsets: tuple[_Subset, ...]
    max_bytes: int
    languages: tuple[str, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(subset.file.name for subset in self.subsets)

    def blocks(self) -> Iterator[bytes]:
        """Yield blocks like those of `read_blocks`."""
        return join_blocks(self._documents())

    def _documents(self) -> Iterator[bytes]:
        # Small languages go first, so that the larger ones take up what they cannot fill.
        subsets = sorted(self.subsets, key=lambda subset: subset.weight)
        bytes_left = self.max_bytes
        for index, subset in enumerate(subsets):
            share = subset.weight / sum(later.weight for later in subsets[index:])
            for document in _sample(subset.file, int(bytes_left * share)):
                bytes_left -= len(document)
                yield document


def fineweb2(target: Target, *, max_bytes: int) -> HubText | None:
    """Find text in the languages that were asked for, or else in each script's largest ones."""
    if (root := _pinned(FINEWEB_2)) is None:
        return None
    found: dict[_Subset, Language] = {}
    for group in _candidates(target):
        subsets: dict[_Subset, Language] = {}
        for language in group:
            if subset := _subset_of(root, language):
                subsets.setdefault(subset, language)
        ranked = sorted(subsets, key=lambda subset: -subset.weight)
        found |= {each: subsets[each] for each in ranked[: len(target.chosen) or _MOST_LANGUAGES]}
    names = tuple(language.name for language in found.values())
    return HubText(tuple(found), max_bytes, names) if found else None


def _candidates(target: Target) -> list[Sequence[Language]]:
    """Chinese shares Han with Japanese, but is no sample of Han and the kana together."""
    if target.chosen:
        return [target.chosen]
    groups: list[Sequence[Language]] = []
    for codes in target.writings:
        users = [each for each in target.languages if set(each.scripts) & set(codes)]
        exact = [each for each in users if set(each.scripts) == set(codes)]
        # Vietnamese is listed under Han for its past, and has no speakers there.
        groups.append(([each for each in exact if each.speakers] or users)[:_LANGUAGES_TRIED])
    return groups


def _subset_of(root: HubPath, language: Language) -> _Subset | None:
    """FineWeb-2 often has one member of a macrolanguage: Pashto is `pbt_Arab`."""
    import langcodes
    from langcodes.data_dicts import MACROLANGUAGES, NORMALIZED_MACROLANGUAGES

    code = _OTHER_CODES.get((language.code, language.writing), language.code)
    script = language.scripts[0] if len(language.scripts) == 1 else language.writing
    own = langcodes.Language.get(code, normalize=False).to_alpha3()
    usual = [member for member, macro in NORMALIZED_MACROLANGUAGES.items() if macro == code]
    # A member with a two-letter code, like Indonesian, is a language of its own.
    others = [each for each, macro in MACROLANGUAGES.items() if macro == code and len(each) == 3]
    for names in ([*usual, own], others):
        subsets = [_subset(root, f"data/{name}_{script}/train") for name in names]
        if found := [subset for subset in subsets if subset]:
            return max(found, key=lambda subset: subset.weight)
    return None


def fineweb_english(*, max_bytes: int) -> HubText | None:
    """Find English text, or None if Hub data sets cannot be reached."""
    root = _pinned(FINEWEB)
    subset = _subset(root, "sample/10BT") if root else None
    return HubText((subset,), max_bytes, ("English",)) if subset else None


def _pinned(repo: str) -> HubPath | None:
    try:
        return HubPath(repo).pinned()
    except (InputError, UnreachableError):
        return None


def _subset(root: HubPath, folder: str) -> _Subset | None:
    files = [file for file in replace(root, path=f"{folder}/*.parquet").files() if file.size_bytes]
    # The square root gives a small language a voice, and a large one the larger part.
    weight = math.sqrt(sum(file.size_bytes for file in files))
    return _Subset(folder, files[0], weight) if files else None


def _sample(file: CorpusFile, max_bytes: int) -> Iterator[bytes]:
    from tokmend.corpus.parquet_text import parquet_records

    with file.open() as stored:
        records = parquet_records(replace(file, column="text"), stored, spread=True)
        for document in map(as_lines, records):
            if len(document) > max_bytes:
                yield document[: document.rfind(b"\n", 0, max_bytes) + 1]
                return
            max_bytes -= len(document)
            yield document
