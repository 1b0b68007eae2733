"""Push an output folder as a new, private Hub repo: once, whole, and over nothing else.

A push creates the repo, gates it if the source is gated, and makes one commit. Killed after the
commit, it finds its own job id in the repo's report.json. Killed before, it finds an empty repo,
which is its own only if it left a claim on the disk before creating it.
"""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokmend import hub
from tokmend.errors import InputError, TokmendError
from tokmend.filenames import REPORT
from tokmend.publish.access import check_write_access
from tokmend.publish.folder import files_in
from tokmend.publish.licence import Terms, find_terms
from tokmend.publish.outgoing import outgoing_files
from tokmend.report import Report
from tokmend.report.source import Source
from tokmend.source.fetch import fetch_small_files

if TYPE_CHECKING:
    from huggingface_hub import HfApi


@dataclass(frozen=True)
class Pushed:
    url: str
    commit: str
    left_out: tuple[str, ...] = ()
    """These files of the folder are not the job's, and were not uploaded."""


@dataclass(frozen=True)
class ExistingRepo:
    """This describes what is on the Hub under a name."""

    commit: str
    private: bool
    empty: bool
    report: dict[str, Any]
    """This is its report.json, or nothing where it is not an output of tokmend."""


@dataclass(frozen=True)
class _Claim:
    """This file says that an empty repo under this name is one that this job created."""

    path: Path
    sync: Callable[[], None]

    def stake(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        self.sync()

    def withdraw(self) -> None:
        self.path.unlink()
        self.sync()


def check_push(repo: str, source: Source, job_id: str) -> None:
    """Raise the InputError that would stop this job's push, before there is work to lose."""
    check_name(repo, source)
    check_write_access(repo)
    existing = find_existing(repo)
    if existing is not None and existing.report.get("job_id") != job_id:
        raise name_taken(repo)


def check_name(repo: str, source: Source) -> None:
    """Refuse a name that the Hub or the source's licence does not allow."""
    _check_name(repo, source.model, find_terms(fetch_small_files(source)))


def _check_name(repo: str, model: str, terms: Terms) -> None:
    from huggingface_hub.utils import validate_repo_id

    hub.call(lambda _: validate_repo_id(repo), repo)
    owner, _, name = repo.partition("/")
    if not terms.allows_name(name):
        raise InputError(
            "push-name",
            f"the licence of {model} requires a name that begins with {terms.name_prefix}; "
            f"push to {owner}/{terms.name_prefix}-{name} instead",
        )


def push(
    folder: Path,
    *,
    repo: str,
    source: Source,
    job_id: str,
    journal: Path | None = None,
    sync: Callable[[], None] = lambda: None,
) -> Pushed:
    """Publish a folder. `journal` holds the claim; after `sync` it must outlive this attempt."""
    from huggingface_hub import constants

    key = hashlib.sha256(f"{job_id} {repo}".encode()).hexdigest()
    claim = _Claim((journal or Path(constants.HF_HOME) / "tokmend") / f"push-{key}", sync)
    with tempfile.TemporaryDirectory(prefix="tokmend-") as scratch:
        files = outgoing_files(folder, Path(scratch))
        attempt = partial(
            _push_once, files=files, repo=repo, source=source, job_id=job_id, claim=claim
        )
        commit = _committed(attempt, repo, claim)
    claim.path.unlink(missing_ok=True)
    left_out = tuple(name for name in files_in(folder) if name not in files)
    return Pushed(url=f"{constants.ENDPOINT}/{repo}", commit=commit, left_out=left_out)


def _committed(attempt: Callable[["HfApi"], str], repo: str, claim: _Claim) -> str:
    try:
        return hub.call(attempt, repo)
    except InputError as error:
        if error.code in ("hub-refused", "hub-forbidden"):
            _remove_if_empty(repo, claim)
        if error.code != "hub-conflict":
            raise
        return hub.call(attempt, repo)  # The commit that came first can be our own, delayed.


def push_output(folder: Path, repo: str | None) -> Pushed:
    """Publish a folder that a job left, by default under the name in its request."""
    try:
        report = Report.read(folder / REPORT)
    except (OSError, ValueError):
        message = f"{folder} has no {REPORT} of tokmend's; give the folder that a repair wrote"
        raise InputError("not-an-output", message) from None
    source, repo = report.diagnosis.source, repo or report.request.push
    if repo is None or "/" not in repo:
        raise InputError("push-name", "the new repo needs a name; give --push OWNER/NAME")
    _check_name(repo, source.model, find_terms(folder))
    check_write_access(repo)
    return push(folder, repo=repo, source=source, job_id=report.job_id)


def find_existing(repo: str) -> ExistingRepo | None:
    try:
        info = hub.call(lambda api: api.model_info(repo), repo)
    except InputError as error:
        if error.code == "hub-not-found":
            return None
        raise
    if info.id.lower() != repo.lower():  # The old name of a renamed repo still leads to it.
        return ExistingRepo(str(info.sha), private=False, empty=False, report={})
    names = {sibling.rfilename for sibling in info.siblings or ()} - {".gitattributes"}
    report = _fetch_report(repo, str(info.sha)) if REPORT in names else {}
    return ExistingRepo(str(info.sha), info.private is not False, empty=not names, report=report)


def _push_once(
    api: "HfApi", files: Mapping[str, Path], repo: str, source: Source, job_id: str, claim: _Claim
) -> str:
    """Every attempt checks first, because a call that seemed to fail may have taken effect."""
    existing = find_existing(repo)
    if existing is not None and existing.report.get("job_id") == job_id:
        return existing.commit
    gated = source.revision is not None and _fetch_gating(source)
    if existing is None:
        claim.stake()
        _create(api, repo, claim)
        existing = find_existing(repo)
    if existing is None or not (existing.empty and existing.private and claim.path.exists()):
        raise name_taken(repo)
    if gated:
        api.update_repo_settings(repo, gated=gated)
    return _commit(api, files, repo, parent=existing.commit)


def _remove_if_empty(repo: str, claim: _Claim) -> None:
    """A push that the Hub refuses, as past a storage quota, must not leave its name taken."""
    with contextlib.suppress(TokmendError):
        existing = find_existing(repo) if claim.path.exists() else None
        if existing and existing.empty and existing.private:
            hub.call(lambda api: api.delete_repo(repo, missing_ok=True), repo)
            claim.withdraw()


def _create(api: "HfApi", repo: str, claim: _Claim) -> None:
    from huggingface_hub.errors import HfHubHTTPError

    try:
        api.create_repo(repo, private=True)
    except HfHubHTTPError as error:
        if error.response.status_code != 409:
            raise
        claim.withdraw()  # Someone else came first.
        raise name_taken(repo) from error


def _commit(api: "HfApi", files: Mapping[str, Path], repo: str, parent: str) -> str:
    from huggingface_hub import CommitOperationAdd

    operations = [CommitOperationAdd(name, path) for name, path in files.items()]
    # With its parent named, the commit fails if anything else has reached the repo meanwhile.
    summary = "Add the model as repaired by tokmend"
    try:
        return api.create_commit(repo, operations, commit_message=summary, parent_commit=parent).oid
    except json.JSONDecodeError as error:
        # The client parses the answer to its check of the card before it looks at the status.
        raise ConnectionError("the Hub answered with an error page") from error


def _fetch_gating(source: Source) -> Any:
    return hub.call(lambda api: api.model_info(source.model).gated, f"model {source.model}")


def _fetch_report(repo: str, commit: str) -> dict[str, Any]:
    try:
        report = json.loads(hub.download(repo, REPORT, commit).read_bytes())
    except (InputError, ValueError):  # Someone else's gated repo, or their own report.json.
        return {}
    return report if isinstance(report, dict) else {}


def name_taken(repo: str) -> InputError:
    message = f"{repo} exists, and this job did not create it; push to a new name"
    return InputError("push-name-taken", message)
