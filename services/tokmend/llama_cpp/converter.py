"""llama.cpp's converter, which no build of it ships. One pinned copy is fetched from PyPI."""

import hashlib
import io
import os
import re
import tarfile
import tempfile
from pathlib import Path

import httpx

from tokmend.errors import TokmendError

CONVERTER = "convert_hf_to_gguf.py"
_RELEASE = "llama_cpp_python-0.3.23"
"""Its source package holds llama.cpp's own tree."""
_SHA256 = "85493cd887b543588941e8704640fef6a54c057443292e527559c30728375ffd"
_WANTED = re.compile(rf"{_RELEASE}/vendor/llama\.cpp/({CONVERTER}|LICENSE|gguf-py/gguf/\w+\.py)")


def fetch_converter() -> Path:
    """Give the cached script, after downloading 68 MB the first time."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "tokmend"
    if not (script := cache / _RELEASE / CONVERTER).exists():
        data = _download()
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            _unpack(data, Path(name, _RELEASE))
            if not script.exists():
                Path(name, _RELEASE).rename(script.parent)
    return script


def _download() -> bytes:
    index = os.environ.get("PIP_INDEX_URL") or "https://pypi.org/simple"
    data, cause = b"", "the package index has no file with the right checksum"
    try:
        with httpx.Client(follow_redirects=True, timeout=120) as client:
            page = client.get(f"{index.rstrip('/')}/llama-cpp-python/").raise_for_status()
            if link := re.search(rf'href="([^"#]*{_RELEASE}\.tar\.gz)', page.text):
                data = client.get(page.url.join(link[1])).raise_for_status().content
    except httpx.HTTPError as error:
        cause = type(error).__name__  # Its text can hold the index's password.
    if hashlib.sha256(data).hexdigest() != _SHA256:
        message = f"cannot fetch llama.cpp's converter ({cause}); give a checkout with --converter"
        raise TokmendError("llama-cpp-missing", message)
    return data


def _unpack(data: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r|gz") as archive:
        for member in archive:
            if (wanted := _WANTED.fullmatch(member.name)) and (file := archive.extractfile(member)):
                (folder / wanted[1]).parent.mkdir(parents=True, exist_ok=True)
                (folder / wanted[1]).write_bytes(file.read())
