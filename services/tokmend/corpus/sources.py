"""A source is what a user names: a file, a folder, a glob or a Hub data set."""

import glob
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath

from tokmend.corpus.file import MAX_SOURCE_BYTES, MAX_SOURCE_FILES, CorpusFile, is_data
from tokmend.corpus.hub_files import HUB_PREFIX, HubPath
from tokmend.errors import InputError

Locate = Callable[[str], str]
"""This turns a source such as `upload:ID` into one that can be read on this machine."""


def find_files(source: str, locate: Locate = str) -> list[CorpusFile]:
    """Return a source's files in the order of their paths. Refuse a missing or oversized source."""
    located = locate(source)
    location, column = split_column(located)
    # An upload goes by the name that the user gave it, not by where the server keeps it.
    shown = str if located == source else os.path.basename
    if location.startswith(HUB_PREFIX):
        found = HubPath.parse(location).pinned().files()
    else:
        found = map(_local_file, _local_paths(location))
    files, total_bytes = [], 0
    for file in found:
        is_in_folder = PurePath(file.name).name != PurePath(location).name
        files.append(replace(file, name=shown(file.name), column=column, is_in_folder=is_in_folder))
        total_bytes += file.size_bytes
        if total_bytes > MAX_SOURCE_BYTES or len(files) > MAX_SOURCE_FILES:
            limit = f"{MAX_SOURCE_BYTES // 10**9} GB or {MAX_SOURCE_FILES:,} files"
            raise InputError("corpus-too-large", f"{source} is over {limit}; name a part of it")
    if not files:
        raise InputError("corpus-not-found", f"no file matches {shown(location)}; check the path")
    return sorted(files, key=lambda file: file.name)


def split_column(source: str) -> tuple[str, str | None]:
    """`news.csv#body` gives `("news.csv", "body")`, unless a file has that whole name."""
    location, mark, column = source.rpartition("#")
    if not (location and mark and column) or "/" in column or os.path.lexists(source):
        return source, None
    return location, column


def _local_paths(location: str) -> Iterator[Path]:
    if "://" in location:
        message = f"{location} is not a path or an hf://datasets/ address; download it first"
        raise InputError("corpus-not-found", message)
    expanded = os.path.expanduser(location)  # noqa: PTH111 (Path raises on an unknown ~user)
    if os.path.lexists(expanded):
        matches = [Path(expanded)]
    else:
        everything = map(Path, glob.iglob(expanded, recursive=True))  # noqa: PTH207 (absolute)
        matches = [path for path in everything if is_data(PurePath(path.name))]
    seen: set[Path] = set()
    for match in matches:
        for path in _folder_paths(match) if match.is_dir() else [match]:
            if path not in seen:
                seen.add(path)
                yield path


def _folder_paths(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        if not path.is_dir() and is_data(path.relative_to(folder)):
            yield path


def _local_file(path: Path) -> CorpusFile:
    if not path.is_file():
        message = f"{path} is a pipe, a device or a broken link; save the text to a file"
        raise InputError("corpus-unreadable", message)
    return CorpusFile(str(path), path.stat().st_size, lambda: path.open("rb"))
