"""These routes serve the files of a job's output repo."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from fastapi import APIRouter
from fastapi.responses import FileResponse, Response, StreamingResponse

from tokmend import filenames
from tokmend.jobs.artifacts import ArtifactStore
from tokmend.jobs.backend import stored_folder
from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import Job
from tokmend.jobs.schemas import Artifact, ArtifactList
from tokmend.jobs.uploads import safe_name
from tokmend_api.http.routes.dependencies import BackendDep, JobDep

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

BINARY = "application/octet-stream"
ZIP = "application/zip"
CHUNK_BYTES = 2**20


@router.get("/{job_id}/artifacts")
def list_artifacts(job: JobDep, backend: BackendDep) -> ArtifactList:
    """List the files. There are none until the last stage has finished, or for a diagnosis."""
    folder = _output(job)
    sizes = backend.artifacts.sizes(folder) if folder else {}
    return ArtifactList(data=tuple(Artifact(path=path, bytes=n) for path, n in sizes.items()))


@router.get(
    "/{job_id}/artifacts/{path:path}",
    response_class=StreamingResponse,
    responses={200: {"content": {BINARY: {}}}},
)
def get_artifact(job: JobDep, path: str, backend: BackendDep) -> Response:
    """Send the file as a download, so that a browser never runs what a model's repo held."""
    folder = _output(job)
    # Only a listed name is opened, so no path can lead out of the job.
    size = backend.artifacts.sizes(folder).get(path) if folder else None
    if size is None:
        raise NotFoundError("artifact-not-found", f"the job has no file {path!r}; list them first")
    headers = _attachment(Path(path).name)
    if local := backend.artifacts.local_path(f"{folder}/{path}"):
        return FileResponse(local, headers=headers, media_type=BINARY)
    headers["Content-Length"] = str(size)
    file = backend.artifacts.open(f"{folder}/{path}")
    return StreamingResponse(_chunks(file), headers=headers, media_type=BINARY)


@router.get(
    "/{job_id}/archive", response_class=StreamingResponse, responses={200: {"content": {ZIP: {}}}}
)
def get_archive(job: JobDep, backend: BackendDep) -> Response:
    """Stream the whole output repo as one zip file."""
    folder = f"{stored_folder(job, 'publish')}/{filenames.REPO}"
    sizes = backend.artifacts.sizes(folder)
    chunks = _zipped(backend.artifacts, folder, sizes, job.finished_at or job.created_at)
    return StreamingResponse(chunks, headers=_attachment(archive_name(job)), media_type=ZIP)


def archive_name(job: Job) -> str:
    """`acme/chat@v2` gives `chat-repaired.zip`."""
    return safe_name(f"{Path(job.request.model.partition('@')[0]).name}-repaired.zip")


def _attachment(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "X-Content-Type-Options": "nosniff",
    }


def _output(job: Job) -> str | None:
    if "publish" not in job.folders and not job.expired:
        return None
    return f"{stored_folder(job, 'publish')}/{filenames.REPO}"


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


class _Pipe(io.BytesIO):
    """A buffer that cannot seek, so that zipfile never goes back to what has been sent."""

    def seek(self, *_: int) -> int:
        raise io.UnsupportedOperation

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def drain(self) -> bytes:
        written = self.getvalue()
        super().seek(0)
        self.truncate(0)
        return written


def _zipped(
    artifacts: ArtifactStore, folder: str, sizes: Mapping[str, int], made_at: datetime
) -> Iterator[bytes]:
    """Weights hardly compress, so files are stored as they are, one chunk in memory at a time."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for path, size in sizes.items():
            entry = zipfile.ZipInfo(path, made_at.timetuple()[:6])
            entry.file_size = size  # This tells zipfile whether the entry needs Zip64.
            entry.external_attr = 0o100644 << 16
            with archive.open(entry, "w") as member:
                for chunk in _chunks(artifacts.open(f"{folder}/{path}")):
                    member.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()
