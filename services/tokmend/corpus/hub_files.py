"""Files of a Hub data set, pinned to a commit and read by range requests."""

import glob
import importlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, Self
from urllib.parse import unquote

from tokmend import hub
from tokmend.corpus.file import BLOCK_BYTES, CorpusFile, is_data, within_limits
from tokmend.errors import InputError, TokmendError

if TYPE_CHECKING:
    from huggingface_hub import HfApi

HUB_PREFIX = "hf://"

_ADDRESS = re.compile(
    r"hf://datasets/(?P<repo>[\w.-]+/[\w.-]+)"
    r"(@(?P<revision>refs/(convert|pr)/\w+|[^/]+))?(/(?P<path>.*))?"
)


@dataclass(frozen=True)
class HubPath:
    """`hf://datasets/OWNER/NAME[@REVISION][/PATH]`, where PATH is a file, a folder or a glob."""

    repo: str
    revision: str = "main"
    path: str = ""

    @classmethod
    def parse(cls, address: str) -> Self:
        match = _ADDRESS.fullmatch(address)
        if match is None or ".." in address.split("/"):
            message = f"{address} is not a data set; write hf://datasets/OWNER/NAME[/PATH]"
            raise InputError("corpus-not-found", message)
        revision = unquote(match["revision"] or "main")
        return cls(match["repo"], revision, (match["path"] or "").strip("/"))

    def __str__(self) -> str:
        return f"hf://datasets/{self.repo}@{self.revision}/{self.path}".removesuffix("/")

    def pinned(self) -> Self:
        info = hub.call(
            lambda api: api.dataset_info(self.repo, revision=self.revision, expand=["sha"]),
            f"data set {self.repo}",
        )
        return replace(self, revision=info.sha or self.revision)

    def files(self) -> list[CorpusFile]:
        return hub.call(lambda api: within_limits(str(self), self._find(api)), str(self))

    def file(self, path: str, size_bytes: int) -> CorpusFile:
        where = replace(self, path=path)
        return CorpusFile(str(where), size_bytes, partial(_open, where, size_bytes))

    def sizes(self, api: "HfApi", folder: str, *, recursive: bool) -> Iterator[tuple[str, int]]:
        """The path and size of each file in a folder. A missing folder has none."""
        from huggingface_hub.errors import EntryNotFoundError
        from huggingface_hub.hf_api import RepoFile

        entries = api.list_repo_tree(
            self.repo, folder, recursive=recursive, revision=self.revision, repo_type="dataset"
        )
        try:
            yield from ((e.path, e.size) for e in entries if isinstance(e, RepoFile))
        except EntryNotFoundError:
            return

    def _find(self, api: "HfApi") -> Iterator[CorpusFile]:
        from fsspec.utils import glob_translate

        parts = self.path.split("/")
        first_glob = next((i for i, part in enumerate(parts) if glob.has_magic(part)), None)
        folder = "/".join(parts[:first_glob])
        pattern = re.compile(glob_translate(self.path) if first_glob is not None else ".*")
        found = False
        for path, size_bytes in self.sizes(api, folder, recursive=True):
            inside = PurePosixPath(path).relative_to(folder)
            matches = any(pattern.match(str(p)) for p in (path, *PurePosixPath(path).parents[:-1]))
            if matches and is_data(inside):
                found = True
                yield self.file(path, size_bytes)
        if not found and first_glob is None:
            beside = self.sizes(api, "/".join(parts[:-1]), recursive=False)
            yield from (self.file(path, size) for path, size in beside if path == self.path)


def _open(where: HubPath, size_bytes: int) -> BinaryIO:
    return io.BufferedReader(_RangeReader(where, size_bytes), BLOCK_BYTES)


class _RangeReader(io.RawIOBase):
    def __init__(self, where: HubPath, size_bytes: int) -> None:
        self._where, self._size_bytes, self._position = where, size_bytes, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size_bytes)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size_bytes - self._position)
        if count <= 0:
            return 0
        buffer[:count] = hub.call(lambda _: self._fetch(count), str(self._where))
        self._position += count
        return count

    def _fetch(self, count: int) -> bytes:
        from huggingface_hub import get_session, hf_hub_url

        utils = importlib.import_module("huggingface_hub.utils")  # Its exports are untyped.
        where, last = self._where, self._position + count - 1
        url = hf_hub_url(where.repo, where.path, repo_type="dataset", revision=where.revision)
        headers = {"Range": f"bytes={self._position}-{last}", "Accept-Encoding": "identity"}
        response = get_session().get(url, headers=utils.build_hf_headers() | headers)
        utils.hf_raise_for_status(response)
        if len(response.content) != count:
            message = f"the server of {where} ignores range requests; download the file instead"
            raise TokmendError("hub-refused", message)
        return response.content
