"""A fingerprint tells that two pieces of a batch's work are the same, so a rerun skips them."""

import hashlib
import json
from pathlib import Path

from tokmend.corpus.hub_files import HUB_PREFIX
from tokmend.corpus.sources import find_files, split_column
from tokmend.jobs import uploads
from tokmend.jobs.backend import Backend
from tokmend.request import JobOptions

TEXT_OPTIONS = frozenset(
    {"corpus", "replay", "parallel", "exclude_tokens", "include_tokens", "tests"}
)
_NO_EFFECT_ON_OUTPUT = frozenset({"hold", "force_push", "price", "monthly_tokens"})


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def settings_of(options: JobOptions) -> dict[str, object]:
    """Return the options that shape an output, but for its text. Leaving defaults out keeps a
    fingerprint the same when a release adds an option."""
    names = JobOptions.model_fields.keys() - TEXT_OPTIONS - _NO_EFFECT_ON_OUTPUT
    return options.model_dump(include=names, exclude_defaults=True)


def recipe_of(options: JobOptions, backend: Backend) -> str:
    given = options.model_dump(include=set(TEXT_OPTIONS), exclude_defaults=True)
    text = {
        name: [_identify(source, backend) for source in ([one] if isinstance(one, str) else one)]
        for name, one in given.items()
    }
    return fingerprint(settings_of(options), text)


def _identify(source: str, backend: Backend) -> object:
    if source.startswith(uploads.PREFIX):
        upload, column = split_column(source)
        return backend.uploads.use(upload).sha256, column
    if source.startswith(HUB_PREFIX):
        return source
    files = find_files(source)
    return source, [(f.name, f.size_bytes, Path(f.name).stat().st_mtime_ns) for f in files]
