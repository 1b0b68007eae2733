"""Choose the repo that an item's job pushes to."""

import re
from collections.abc import Container

from pydantic import ValidationError

from tokmend.errors import InputError
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import family
from tokmend.jobs.batches.batch import Item
from tokmend.jobs.batches.fingerprint import settings_of
from tokmend.jobs.batches.request import is_folder, script_slug
from tokmend.jobs.errors import NotFoundError
from tokmend.publish.licence import Terms
from tokmend.publish.push import find_existing, name_taken
from tokmend.report import Report
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobRequest

_MAX_NAME = 96
_SUFFIX = 8


class PublishedAlreadyError(Exception):
    """The Hub has this work's output, from a job that this daemon has no record of."""

    def __init__(self, repo: str) -> None:
        super().__init__(repo)
        self.repo = repo


def repo_name(template: str | None, item: Item, taken: Container[str]) -> str | None:
    """`acme/{name}-{script}` gives `acme/tiny-han-hiragana`, or `acme/Llama-...` if it must."""
    if template is None:
        return None
    owner, _, name = item.model.rpartition("/")
    if is_folder(item.model):
        owner, name = _as_id(owner.rpartition("/")[2]), _as_id(name)
    filled = template.format(owner=owner, name=name, script=script_slug(item.script))
    owner, _, name = filled.partition("/")
    if not Terms(name_prefix=item.name_prefix).allows_name(name):
        name = f"{item.name_prefix}-{name}"
    repo = f"{owner}/{name}"
    if not owner or len(name) > _MAX_NAME - _SUFFIX:
        raise InputError("push-name", f"{repo} is too long or has no owner; change the template")
    if repo.lower() in taken:
        message = f"another model of the batch goes to {repo}; add {{owner}} to the template"
        raise InputError("push-name-taken", message)
    return repo


def _as_id(folder_name: str) -> str:
    """`my model (v2)` gives `my-model-v2`."""
    return "-".join(re.findall(r"[A-Za-z0-9]+(?:[._][A-Za-z0-9]+)*", folder_name)) or "model"


def with_free_name(
    backend: Backend, request: JobRequest, diagnosis: Diagnosis, work: str
) -> JobRequest:
    """An earlier output is never overwritten: new work for the same name gets a suffix."""
    if request.push is None or (report := _find_output(request.push, request)) is None:
        return request
    # A job that this daemon knows would have been found by its key, were it the same work.
    if not _is_known(backend, report) and _is_same_work(report, request, diagnosis):
        raise PublishedAlreadyError(request.push)
    repo = f"{request.push}-{work[: _SUFFIX - 1]}"
    if _find_output(repo, request) is not None:
        raise PublishedAlreadyError(repo)
    return request.model_copy(update={"push": repo})


def _find_output(repo: str, request: JobRequest) -> Report | None:
    """Return the report of this model's earlier output under this name, or None if it's free."""
    existing = find_existing(repo)
    if existing is None:
        return None
    try:
        report = Report.model_validate(existing.report)
    except ValidationError:
        raise name_taken(repo) from None
    if not _is_same_model(report.diagnosis.source.model, request.model):
        raise name_taken(repo)
    return report


def _is_same_model(reported: str, model: str) -> bool:
    """A published report has only the end of a folder's path."""
    if is_folder(model):
        return model.endswith("/" + reported.lstrip("/"))
    return reported == model.partition("@")[0]


def _is_known(backend: Backend, report: Report) -> bool:
    try:
        return backend.jobs.get(report.job_id).batch is not None
    except NotFoundError:
        return False


def _is_same_work(report: Report, request: JobRequest, diagnosis: Diagnosis) -> bool:
    # The id of the job whose repair was applied is lost with the records.
    ignored = {"apply", "base", *family.UNTRAINED} if report.request.apply else set()

    def describe(request: JobRequest, diagnosis: Diagnosis) -> object:
        text = diagnosis.text and diagnosis.text.digest
        lists = bool(request.replay), bool(request.exclude_tokens), bool(request.include_tokens)
        settings = {k: v for k, v in settings_of(request).items() if k not in ignored}
        return request.model, diagnosis.scripts, text, lists, settings

    if is_folder(request.model):  # It has no commit to tell whether it has changed.
        return False
    return describe(report.request, report.diagnosis) == describe(request, diagnosis)
