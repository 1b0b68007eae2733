"""People do not tell a language from a script, so either box of a form takes both."""

import re
from collections.abc import Sequence

from tokmend.errors import InputError
from tokmend.scripts.languages import COMPOSITE_SCRIPTS, find_languages
from tokmend.scripts.target import resolve_target

_LONGEST = 4096
"""A longer text is not looked into, and the request refuses it."""


def sorted_out(scripts: Sequence[str], language: str) -> tuple[list[str], str]:
    """Move each name to its own box. One that is unknown stays, to be refused where it was typed.

    Each of `scripts` is one repair: `["Nepali"], ""` gives `[], "Nepali"`, and
    `["Nepali", "Thai"], ""` gives `["Devanagari", "Thai"], ""`.
    """
    languages = [name for name in _names(language) if not _is_only_script(name)]
    if strays := [name for name in _names(language) if name not in languages]:
        scripts = [*scripts[1:], ",".join([*scripts[:1], *strays, *filter(_is_known, languages)])]
    names = _names(",".join(scripts))
    if len(scripts) == 1 and all(map(_is_known, names)) and not all(map(_is_script, names)):
        return [], ",".join(dict.fromkeys([*languages, *names]))
    return [",".join(map(_as_script, _names(each))) for each in scripts], ",".join(languages)


def each_repair(scripts: str) -> list[str]:
    """`Thai, Ol Chiki` is two repairs. `Thai,Lao` is one, and so is `Han, Hiragana`."""
    if len(scripts) > _LONGEST or _is_one_writing(scripts):
        return [",".join(_names(scripts))]
    parts = re.split(r", +", scripts)
    return [name for part in parts for name in (part.split() if "," in part else _names(part))]


def _is_one_writing(scripts: str) -> bool:
    try:
        codes = set(resolve_target(scripts).codes)
    except InputError:
        return False
    return any(codes <= set(together) for together in COMPOSITE_SCRIPTS.values())


def _names(text: str) -> list[str]:
    """Split at commas, and at spaces too where each word is a name and the whole is none."""
    if len(text) > _LONGEST:
        return [text]
    names = []
    for part in filter(None, map(str.strip, text.split(","))):
        words = part.split()
        is_list = len(words) > 1 and not _is_name(part) and all(map(_is_name, words))
        names += words if is_list else [part]
    return names


def _is_name(name: str) -> bool:
    return _is_known(name) or _is_script(name)


def _is_known(language: str) -> bool:
    return bool(find_languages(language))


def _is_only_script(name: str) -> bool:
    return not _is_known(name) and _is_script(name)


def _is_script(name: str) -> bool:
    try:
        resolve_target(name)
    except InputError as error:
        return error.code != "unknown-script"
    return True


def _as_script(name: str) -> str:
    if _is_script(name) or not _is_known(name):
        return name
    return ",".join(resolve_target(None, name, True).names)
