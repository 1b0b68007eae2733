"""Where a local job works. A repair that is stopped stays there, and the same request goes on."""

import fcntl
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from tokmend.corpus.hub_files import HUB_PREFIX
from tokmend.corpus.sources import find_files
from tokmend.errors import InputError
from tokmend.filenames import OUTCOME, REPO
from tokmend.record import Record
from tokmend.request import JobRequest
from tokmend.stage import StageName
from tokmend.version import __version__

UNFINISHED = ".tokmend-unfinished"
_STATE, _GIVEN_UP = "job.json", "given-up"
_FREE_TO_CHANGE = {"push", "hold", "force_push", "price", "monthly_tokens"}


class _State(Record):
    format_version: Literal[1] = 1
    job_id: str
    key: str


class Work:
    def __init__(self, folder: Path, job_id: str) -> None:
        self.folder, self.job_id = folder, job_id

    def is_done(self, stage: StageName) -> bool:
        return (self.folder / f"{stage}.done").exists()

    def begin(self, stage: StageName) -> tuple[Path, Path]:
        """Give an empty folder for the stage's artifacts, and the one with its checkpoints."""
        out, checkpoints = self.folder / stage, self.folder / f"{stage}-checkpoints"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        checkpoints.mkdir(exist_ok=True)
        return out, checkpoints

    def finish(self, stage: StageName) -> None:
        (self.folder / f"{stage}.done").touch()
        shutil.rmtree(self.folder / f"{stage}-checkpoints")

    def give_up(self) -> None:
        """The job failed in a way that calls for other options, which may take the folder."""
        (self.folder / _GIVEN_UP).touch()

    @property
    def has_training(self) -> bool:
        return self.is_done("initialize") or any(self.folder.glob("initialize-checkpoints/*"))

    @property
    def is_finished(self) -> bool:
        return (self.folder / "publish" / OUTCOME).exists()


@contextmanager
def working(request: JobRequest, out: Path | None) -> Iterator[Work]:
    """The folder is inside `out`, whose disk has room for weights and lets them be moved."""
    job_id = f"local_{secrets.token_hex(12)}"
    if out is None:
        with tempfile.TemporaryDirectory(prefix="tokmend-") as name:
            yield Work(Path(name), job_id)
        return
    folder, missing = out.absolute() / UNFINISHED, _missing(out)
    with _refusing(out):
        _require_empty(out)
        folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        work = _taken_up(Work(folder, job_id), _key(request))
        try:
            yield work
        finally:
            if not work.has_training or (work.is_finished and not _holds_files(work)):
                shutil.rmtree(folder, ignore_errors=True)
                with suppress(OSError):
                    for each in missing:
                        each.rmdir()


def scratch_folder(out: Path) -> tempfile.TemporaryDirectory[str]:
    """Give a folder on the disk of `out`, which must be new or empty."""
    with _refusing(out):
        _require_empty(out)
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        return tempfile.TemporaryDirectory(prefix=".tokmend-", dir=nearest.absolute())


def deliver(repo: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if any((out / path.name).exists() for path in repo.iterdir()):
        aside = repo.rename(Path(tempfile.mkdtemp(prefix="tokmend-", dir=out)))
        message = f"{out} was filled while the job ran, so the repaired files are in {aside}"
        raise InputError("output-not-empty", message)
    for path in list(repo.iterdir()):
        path.rename(out / path.name)


def _taken_up(work: Work, key: str) -> Work:
    try:
        state = _State.read(work.folder / _STATE)
    except (FileNotFoundError, ValidationError):
        state = None
    if state and state.key == key:
        (work.folder / _GIVEN_UP).unlink(missing_ok=True)
        return Work(work.folder, state.job_id)
    if work.has_training and not (work.folder / _GIVEN_UP).exists():
        raise InputError(
            "output-not-empty",
            f"{work.folder.parent} holds a repair that was stopped, with other options or files; "
            f"give those again to go on, or another folder, or delete {work.folder}",
        )
    for path in work.folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    _State(job_id=work.job_id, key=key).write(work.folder / _STATE)
    return work


def _holds_files(work: Work) -> bool:
    return any((work.folder / "publish" / REPO).glob("*"))


def _key(request: JobRequest) -> str:
    texts = (*request.corpus, *request.replay, *(request.parallel or ()))
    sources = filter(None, (*texts, request.exclude_tokens, request.include_tokens, request.tests))
    paths = [Path(f.name) for s in sources if not s.startswith(HUB_PREFIX) for f in find_files(s)]
    for model in filter(None, (request.model, request.apply, request.resume, request.base)):
        paths += sorted(filter(Path.is_file, Path(model).glob("*")))
    files = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in paths]
    said = __version__, request.model_dump_json(exclude=_FREE_TO_CHANGE), files
    return hashlib.sha256(repr(said).encode()).hexdigest()


def _missing(out: Path) -> list[Path]:
    return [each for each in (out.absolute(), *out.absolute().parents) if not os.path.lexists(each)]


def _require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(p.name != UNFINISHED for p in out.iterdir())):
        message = f"{out} is not an empty folder; give a new or empty one, so nothing is lost"
        raise InputError("output-not-empty", message)


@contextmanager
def _refusing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot write to {out} ({error.strerror}); give another folder"
        raise InputError("output-not-writable", message) from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"another repair is writing to {folder.parent}; give another folder"
            raise InputError("output-not-empty", message) from None
        yield
    finally:
        os.close(descriptor)
