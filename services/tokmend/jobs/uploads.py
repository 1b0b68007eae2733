"""Users upload text files, which requests then name as `upload:ID`."""

import hashlib
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Literal

import regex

from tokmend.errors import InputError, TransientError
from tokmend.jobs.artifacts import ArtifactStore
from tokmend.jobs.background import enqueue_task
from tokmend.jobs.connection import Redis, key, team_key
from tokmend.jobs.erasure import ask_to_erase
from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import new_id
from tokmend.jobs.teams import TeamStore, note_stored
from tokmend.record import Record

PREFIX = "upload:"


class Upload(Record):
    format_version: Literal[1] = 1
    id: str
    source: str
    """Write this in a request: `upload:` and the id."""
    name: str
    bytes: int
    sha256: str
    team: str | None = None
    created_at: datetime | None = None

    @property
    def folder(self) -> str:
        return f"uploads/{self.id}"


def safe_name(name: str) -> str:
    """Make a name plain, keeping its suffixes: `../my [1].txt.gz` becomes `my__1_.txt.gz`."""
    base = PurePosixPath(name.replace("\\", "/")).name
    plain = regex.sub(r"[^\w.-]", "_", base).encode()[-200:].decode(errors="ignore")
    return plain.lstrip(".") or "corpus"


def id_of(source: str) -> str:
    """`upload:ID#column` gives `ID`."""
    return source.removeprefix(PREFIX).partition("#")[0]


class Uploads:
    """These are the uploads of one team, or everyone's for the operator."""

    def __init__(
        self, client: Redis, artifacts: ArtifactStore, teams: TeamStore, team: str | None
    ) -> None:
        self._redis = client
        self._artifacts = artifacts
        self._teams = teams
        self._team = team

    def add(self, file: Path) -> Upload:
        """Store a file, which must be alone in its folder. The folder may be moved away.

        A file that its team has sent before keeps its first id, so that a command which is run
        again repeats its request.
        """
        size = file.stat().st_size
        if size == 0:
            raise InputError("empty-upload", "the upload is empty; send the file as the body")
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        with suppress(InputError):
            twin = self.use(self._redis.get(_twin(self._team, digest, file.name)) or "")
            if not self._artifacts.holds(twin.folder, {twin.name: twin.bytes}):
                self._artifacts.delete(twin.folder)
                self._artifacts.put(file.parent, twin.folder)
            return twin
        self._teams.require_space(self._team, size)
        upload_id = new_id("corpus")
        upload = Upload(
            id=upload_id,
            source=PREFIX + upload_id,
            name=file.name,
            bytes=size,
            sha256=digest,
            team=self._team,
            created_at=datetime.now(UTC),
        )
        try:
            self._artifacts.put(file.parent, upload.folder)
            self._save(upload)
        except Exception:
            with suppress(TransientError, OSError):
                self._artifacts.delete(upload.folder)
            raise
        return upload

    def get(self, upload_id: str) -> Upload:
        text = self._redis.get(key("upload", upload_id))
        upload = Upload.model_validate_json(text) if text else None
        if upload is None or self._team not in (None, upload.team):
            message = f"there is no upload {upload_id!r}; list them to find it"
            raise NotFoundError("upload-not-found", message)
        return upload

    def page(self, *, limit: int, after: str | None) -> tuple[list[Upload], bool]:
        """Return uploads from the newest down, and whether there are more."""
        stored = self._redis.zrange(team_key(self._team, "uploads"), 0, -1)
        ids = sorted((each for each in stored if not after or each < after), reverse=True)
        texts = (self._redis.get(key("upload", each)) for each in ids[:limit])
        return [Upload.model_validate_json(text) for text in texts if text], len(ids) > limit

    def use(self, source: str) -> Upload:
        """Look `upload:ID` or `upload:ID#column` up, and start its time to expiry again."""
        try:
            upload = self.get(id_of(source))
        except NotFoundError:
            raise _gone(source) from None
        self._redis.zadd(key("uploads"), {upload.id: time.time()}, xx=True)
        return upload

    def fetch(self, source: str, cache: Path) -> str:
        """Return the same source with a local file in the place of `upload:ID`."""
        upload = self.use(source)
        if not self._artifacts.holds(upload.folder, {upload.name: upload.bytes}):
            raise _gone(source)
        file = self._artifacts.fetch(upload.folder, cache) / upload.name
        return f"{file}{source.removeprefix(upload.source)}"

    def expire(self, days: float) -> None:
        """Delete the uploads that nothing has used for so long."""
        for upload_id in self._redis.zrangebyscore(key("uploads"), 0, time.time() - days * 86_400):
            with suppress(NotFoundError):  # Another worker came first.
                self.forget(self.get(upload_id))

    def forget(self, upload: Upload) -> None:
        """Remove an upload's record, and ask for its file to be deleted."""
        with self._redis.pipeline() as writes:
            writes.delete(key("upload", upload.id), _twin(upload.team, upload.sha256, upload.name))
            for team in {None, upload.team}:
                writes.zrem(team_key(team, "uploads"), upload.id)
            note_stored(writes, upload.team, upload.id, 0)
            enqueue_task(writes, "delete", upload.folder)
            ask_to_erase(writes)
            writes.execute()

    def _save(self, upload: Upload) -> None:
        with self._redis.pipeline() as writes:
            writes.set(key("upload", upload.id), upload.model_dump_json())
            writes.set(_twin(upload.team, upload.sha256, upload.name), upload.source)
            for team in {None, upload.team}:
                writes.zadd(team_key(team, "uploads"), {upload.id: time.time()})
            note_stored(writes, upload.team, upload.id, upload.bytes)
            writes.execute()


def _twin(team: str | None, digest: str, name: str) -> str:
    return team_key(team, "upload-of", digest, name)


def _gone(source: str) -> InputError:
    message = f"{source!r} does not exist or has expired; send it to POST /v1/corpora"
    return InputError("upload-not-found", message)
