"""Keep the paths in a request under the roots that the operator allows."""

import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tokmend.corpus.hub_files import HUB_PREFIX
from tokmend.corpus.sources import split_column
from tokmend.errors import InputError
from tokmend.request import JobOptions

_HUB_MODEL = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@\w[\w./-]*)?", re.ASCII)


def map_sources(options: JobOptions, change: Callable[[str], str]) -> dict[str, object]:
    """Return the fields that name text, with each source changed."""
    return {
        "corpus": tuple(map(change, options.corpus)),
        "replay": tuple(map(change, options.replay)),
        "parallel": options.parallel and tuple(map(change, options.parallel)),
        "exclude_tokens": options.exclude_tokens and change(options.exclude_tokens),
        "include_tokens": options.include_tokens and change(options.include_tokens),
        "tests": options.tests and change(options.tests),
    }


def list_sources(options: JobOptions) -> list[str]:
    sources: list[str] = []

    def note(source: str) -> str:
        sources.append(source)
        return source

    map_sources(options, note)
    return sources


def confine_model(model: str, roots: Sequence[Path]) -> str:
    """Return a Hub id as it is, or a folder as `confine_path` gives it."""
    hub = _HUB_MODEL.fullmatch(model)
    # `owner/name` is also a relative path, and loaders prefer a folder that exists.
    if hub and ".." not in model and not any(map(os.path.lexists, (model, hub[1]))):
        return model
    return confine_path(model, roots)


def confine_source(source: str, roots: Sequence[Path]) -> str:
    """Return a Hub data set as it is, or a file, folder or glob as `confine_path` gives it."""
    if source.startswith(HUB_PREFIX) and ".." not in source.split("/") and "::" not in source:
        return source
    absolute = confine_path(source, roots)
    location, column = split_column(source)
    if column:
        confine_path(location, roots)
    return absolute


def confine_path(path: str, roots: Sequence[Path]) -> str:
    """Make a path or glob absolute, if all that it reaches, through any link, is under a root."""
    absolute = Path(path).absolute()
    fixed = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), absolute.parts))
    plain = not path.startswith("~") and "://" not in path and ".." not in absolute.parts
    # The fixed part comes first, so that nothing outside the roots is even listed.
    if plain and _is_under(fixed, roots) and all(_is_under(p, roots) for p in _reach(absolute)):
        return str(absolute)
    message = (
        f"{path!r} is not a Hub id or a path under an allowed root; upload the text to "
        "POST /v1/corpora, or have the operator add its folder to TOKMEND_ALLOWED_ROOTS"
    )
    raise InputError("path-not-allowed", message)


def _is_under(path: Path, roots: Sequence[Path]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(root) for root in roots)


def _reach(pattern: Path) -> Iterator[Path]:
    """Yield the path itself, its matches as a glob, and the links at any depth below them."""
    matches = glob.iglob(str(pattern), recursive=True, include_hidden=True)  # noqa: PTH207
    seen: set[str] = set()
    for match in itertools.chain([str(pattern)], matches):
        yield Path(match)
        yield from _links_below(match, seen)


def _links_below(folder: str, seen: set[str]) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        yield from filter(Path.is_symlink, (Path(parent, name) for name in folders + files))
