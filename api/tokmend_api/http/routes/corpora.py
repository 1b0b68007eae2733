"""These routes take, list and delete uploads of text."""

import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from tokmend.errors import InputError
from tokmend.jobs import deletion, disk
from tokmend.jobs.backend import Backend
from tokmend.jobs.schemas import UploadPage
from tokmend.jobs.uploads import Upload, safe_name
from tokmend_api.http.routes.dependencies import After, BackendDep, KeyCheck, Limit
from tokmend_api.http.routes.guard import UPLOAD_PATH

router = APIRouter(tags=["corpora"])

_CHUNK_BYTES = 2**20
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": _FORM},
    },
}


@router.post(UPLOAD_PATH, status_code=201, openapi_extra={"requestBody": _BODY})
async def upload_corpus(
    request: Request,
    backend: BackendDep,
    check_key: KeyCheck,
    name: Annotated[
        str, Query(max_length=1024, description="The file's name, whose suffixes tell its format.")
    ] = "",
) -> Upload:
    """Store one file, sent as the body or as a form. Requests then name it by its `source`."""
    size = int(request.headers.get("content-length", 0))
    is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
    most = (await run_in_threadpool(backend.teams.get, backend.team)).max_stored_bytes
    body = _Body(request, backend, most)
    body.require_room(backend.settings.data_dir, size)
    with disk.incoming_folder(backend.settings) as folder:
        file = await (body.save_form if is_form else body.save)(folder, name)
        store = backend.artifacts.local_path("")
        if store and store.exists() and store.stat().st_dev != folder.stat().st_dev:
            body.require_room(store, file.stat().st_size)
        await check_key()
        return await run_in_threadpool(backend.uploads.add, file)


@router.get(UPLOAD_PATH)
def list_corpora(backend: BackendDep, after: After = None, limit: Limit = 20) -> UploadPage:
    """List uploads from the newest down."""
    uploads, has_more = backend.uploads.page(limit=limit, after=after)
    return UploadPage(data=tuple(uploads), has_more=has_more)


@router.delete(UPLOAD_PATH + "/{upload_id}", status_code=204)
def delete_corpus(upload_id: str, backend: BackendDep) -> None:
    """Delete an upload. Finished jobs keep what they made of it, until they are deleted."""
    deletion.delete_upload(backend, upload_id)


@dataclass(frozen=True)
class _Body:
    """An upload's body. The limits are checked before each write, as others write too."""

    request: Request
    backend: Backend
    teams_bytes: int | None
    """A smaller file may still be one that the team has, which takes no more room."""

    def require_room(self, folder: Path, more_bytes: int, written: int = 0) -> None:
        disk.require_room(folder, more_bytes, self.backend.settings)
        if self.teams_bytes is not None and written + more_bytes > self.teams_bytes:
            self.backend.teams.require_space(self.backend.team, written + more_bytes)

    async def save(self, folder: Path, name: str) -> Path:
        return await self._write(self.request.stream(), folder / safe_name(name))

    async def save_form(self, folder: Path, name: str) -> Path:
        spooled = self._within_limits(self.request.stream(), Path(tempfile.gettempdir()))
        try:
            form = await MultiPartParser(
                self.request.headers, spooled, max_files=1, max_fields=8
            ).parse()
        except (MultiPartException, ValueError) as error:
            message = f"the form cannot be read ({error}); send one file in the field `file`"
            raise InputError("invalid-request", message) from None
        part = next((value for value in form.values() if isinstance(value, UploadFile)), None)
        if part is None:
            raise InputError("empty-upload", "the form has no file; send one in the field `file`")
        with part.file:
            return await self._write(_chunks(part), folder / safe_name(name or part.filename or ""))

    async def _write(self, chunks: AsyncIterator[bytes], path: Path) -> Path:
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in self._within_limits(chunks, path.parent):
                await file.write(chunk)
        return path

    async def _within_limits(
        self, chunks: AsyncIterator[bytes], folder: Path
    ) -> AsyncGenerator[bytes, None]:
        written = 0
        async for chunk in chunks:
            self.require_room(folder, len(chunk), written)
            written += len(chunk)
            yield chunk


async def _chunks(part: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await part.read(_CHUNK_BYTES):
        yield chunk
