"""The page names models, languages and states as its reader would."""

import re
from functools import lru_cache

from tokmend.jobs.backend import JOB_ID, Backend
from tokmend.jobs.batches.batch import BatchSummary
from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import JobSummary
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobRequest
from tokmend.scripts.languages import find_languages

KINDS = {"repair": "Repair", "diagnose": "Diagnosis", "evaluate": "Evaluation", "cost": "Cost"}
Badge = tuple[str, str]
"""A badge has a text and the class that colours it."""


def model(name: str) -> str:
    """Leave out a pinned commit, and the folders above a local model."""
    if name.startswith("/"):
        return name.rstrip("/").rpartition("/")[2]
    return re.sub(r"@[0-9a-f]{40}$", "", name)


def job(backend: Backend, job_id: str) -> str:
    """Give a name like `the repair of acme/chat`."""
    try:
        request = backend.jobs.get(job_id).request
    except NotFoundError:
        return "a deleted job"
    named = job(backend, request.model) if JOB_ID.fullmatch(request.model) else model(request.model)
    return f"the {KINDS[request.kind].lower()} of {named}"


def commit(name: str) -> str | None:
    found = re.search(r"@([0-9a-f]{7})[0-9a-f]{33}$", name)
    return found[1] if found else None


def subject(request: JobRequest) -> str:
    """Say what a job is for: its languages, or else its scripts."""
    if request.language:
        return languages(request.language)
    if request.script:
        return request.script.replace(",", ", ")
    if request.apply:
        return f"the languages of {model(request.apply)}"
    return "its corpus" if request.corpus else "the most spoken languages"


def batch_subject(request: BatchRequest) -> str:
    if request.language and len(request.scripts) == 1:
        return languages(request.language)
    return ", ".join(request.scripts)


def batch_models(request: BatchRequest) -> str:
    first = request.org or request.collection or model(request.listed[0])
    return f"{first} and {len(request.listed) - 1} more" if request.listed[1:] else first


@lru_cache(maxsize=256)
def languages(asked: str) -> str:
    """`ne,tamil` gives `Nepali, Tamil`."""
    found = ((query, find_languages(query)) for query in asked.split(",") if query)
    return ", ".join(known[0].name if known else query for query, known in found)


def job_badge(job: JobSummary, diagnosis: Diagnosis | None = None) -> Badge:
    if diagnosis and diagnosis.recommendation.action == "too-little-text":
        return "needs more text", "held"
    if job.publication == "rejected":
        return "rejected", "cancelled"
    if job.status == "failed" and job.publication:
        return "repaired, not pushed", "held"
    if job.status != "succeeded":
        return job.status, job.status
    if job.publication == "held":
        return "awaits approval", "held"
    if job.verdict == "worse" or job.verdict == "unmeasured":
        return job.verdict, job.verdict
    return "succeeded", "succeeded"


def batch_badge(batch: BatchSummary) -> Badge:
    """A batch has `succeeded` once its items have ended in any way, so say how they ended."""
    if batch.status != "succeeded":
        return batch.status, batch.status
    tried = sum(batch.counts.values()) - batch.counts.get("skipped", 0)
    if not tried:
        return "all skipped", "skipped"
    for status in ("failed", "cancelled"):
        if (stopped := batch.counts.get(status, 0)) == tried:
            return f"all {status}", status
        if stopped:
            return f"{stopped} of {tried} {status}" + f", {batch.held} held" * bool(
                batch.held
            ), "held"
    if batch.held:
        return f"{batch.held} held for approval", "held"
    if batch.rejected:
        return f"{batch.rejected} of {tried} rejected", "cancelled"
    if batch.deleted >= tried:
        return "all deleted", "skipped"
    return "succeeded", "succeeded"
