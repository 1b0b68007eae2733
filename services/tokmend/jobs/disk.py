"""Keep room on the disk, without which Redis cannot write and stops."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokmend.errors import TransientError
from tokmend.report import figures
from tokmend.settings import Settings

_INCOMING = "incoming"
_TEMPORARY = (
    f"{_INCOMING}/tmp*",
    "cache/tmp*",
    "cache/jobs-*",
    "cache/uploads-*",
    "scratch/job_*-*[0-9]",
)


def free_bytes(folder: Path) -> int:
    """Count the room on the disk that a folder is on, or would be made on."""
    return shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free


def require_room(folder: Path, more_bytes: int, settings: Settings) -> None:
    if more_bytes > (room := free_bytes(folder) - settings.min_free_disk_bytes):
        message = (
            f"the server's disk has no room for this ({figures.size(max(room, 0))} to spare); "
            "send less, delete jobs or uploads, or ask the operator for more disk"
        )
        raise TransientError("out-of-disk", message)


@contextmanager
def incoming_folder(settings: Settings) -> Iterator[Path]:
    """Lend a folder to an upload. Its lock tells it from one that a killed process left."""
    sweep_incoming(settings)
    with _locked(settings, fcntl.LOCK_SH) as root, tempfile.TemporaryDirectory(dir=root) as own:
        folder = Path(own, "upload")
        folder.mkdir()
        yield folder


def sweep_incoming(settings: Settings) -> None:
    """Remove partial uploads, unless some upload is under way."""
    with suppress(OSError), _locked(settings, fcntl.LOCK_EX | fcntl.LOCK_NB) as root:
        for left in root.glob("tmp*"):
            shutil.rmtree(left, ignore_errors=True)


def clear_temporary(settings: Settings) -> None:
    """Free what killed processes left. Call it only while no part of the daemon runs."""
    for pattern in _TEMPORARY:
        for left in settings.data_dir.glob(pattern):
            shutil.rmtree(left, ignore_errors=True)


@contextmanager
def _locked(settings: Settings, how: int) -> Iterator[Path]:
    root = settings.data_dir / _INCOMING
    root.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield root
    finally:
        os.close(descriptor)
