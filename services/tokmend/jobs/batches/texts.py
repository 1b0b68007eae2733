"""In a batch of several scripts, give each the corpora that are written in it."""

from tokmend.corpus import prepare
from tokmend.errors import InputError
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches.request import BatchRequest
from tokmend.scripts.target import target_of

_SAMPLE_BYTES = 512_000


def sources_by_script(backend: Backend, request: BatchRequest) -> dict[str, tuple[int, ...]]:
    """Return the positions of each script's corpora, for the scripts that have only some.

    A corpus in none of the scripts stays with them all, as it would with a single job.
    """
    if len(request.scripts) < 2 or len(request.corpus) < 2:
        return {}
    written = [_scripts_in(source, backend, request) for source in request.corpus]
    own = {
        script: tuple(at for at, found in enumerate(written) if script in found or not found)
        for script in request.scripts
    }
    return {script: kept for script, kept in own.items() if 0 < len(kept) < len(written)}


def _scripts_in(source: str, backend: Backend, request: BatchRequest) -> set[str]:
    """Find the scripts for which a single job would take this corpus."""
    text = prepare.read_corpus(
        [source], backend.locate, sample_bytes=_SAMPLE_BYTES, progress=lambda *_, **__: None
    )

    def is_taken(script: str) -> bool:
        job = request.job(model="any/model", script=script)
        target = target_of(script, request.language, job)
        try:
            prepare.require_script(text, target)
        except InputError:
            return False
        return True

    return set(filter(is_taken, request.scripts))
