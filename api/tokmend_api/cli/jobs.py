"""`tokmend jobs` lists, follows and steers the daemon's jobs."""

import argparse
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import get_args

from tokmend import Client
from tokmend.jobs.job import JobSummary, Publication, Status
from tokmend.jobs.schemas import JobDetail, JobLog
from tokmend.report.opening import job_opening
from tokmend.report.tables import Table
from tokmend_api.cli.bars import progress_bars
from tokmend_api.cli.options import add_details, add_json, add_url, given
from tokmend_api.cli.terminal import say, show_table
from tokmend_api.cli.views import show_assessments, show_bills, show_diagnosis, show_outcome

ACTIONS = {
    "show": "print a job's state, or its result",
    "cancel": "stop a job",
    "retry": "resume a failed or cancelled job at the stage where it stopped",
    "publish": "push a held job, or any finished repair",
    "reject": "decide against a held push",
    "download": "save a job's repaired files",
    "logs": "print what the workers logged for a job",
    "delete": "delete a finished job, its files, and the uploads that only it used",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_listing(parser)
    _add_common(parser)
    parser.set_defaults(wait=False, out=None, push=None, reason=None)
    actions = parser.add_subparsers(title="actions", dest="action", metavar="[ACTION]")
    for name, summary in {"list": "list the latest jobs (the default)", **ACTIONS}.items():
        action = actions.add_parser(
            name,
            help=summary,
            description=summary,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,  # A flag given before the action still counts.
        )
        if name == "list":
            _add_listing(action)
        else:
            action.add_argument("id", metavar="ID")
            action.add_argument("--wait", action="store_true", help="follow the job to its end")
        if name == "download":
            action.add_argument("--out", type=Path, required=True, metavar="DIR")
        if name == "publish":
            action.add_argument("--push", metavar="REPO", help="in place of the request's repo")
        if name in ("publish", "reject"):
            action.add_argument("--reason", metavar="TEXT", help="why; kept with the decision")
        _add_common(action)


def _add_listing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--status", choices=get_args(Status), help="only jobs with this status")
    parser.add_argument(
        "--publication", choices=get_args(Publication), help="held lists those that await approval"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="at most 100 (default: 20)")
    parser.add_argument("--after", metavar="ID", help="the last id of the page before")


def _add_common(parser: argparse.ArgumentParser) -> None:
    add_url(parser)
    add_details(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    client = Client(args.url)
    if args.action not in ACTIONS:
        return _list(client, args)
    changes: dict[str, Callable[[str], JobDetail]] = {
        "cancel": client.cancel,
        "retry": client.retry,
        "publish": partial(client.publish, push=args.push, reason=args.reason),
        "reject": partial(client.reject, reason=args.reason),
    }
    job = changes.get(args.action, client.job)(args.id)
    if args.wait:
        job = follow(client, job.id)
    if args.action == "logs":
        return _show_log(JobLog(data=client.logs(job.id)), as_json=args.json)
    if args.action == "delete":
        client.delete(job.id)
        print(f"{job.id} is deleted.", file=sys.stderr)
        return 0
    if args.out:
        client.download(job.id, args.out)
    status = show_job(job, as_json=args.json, out=args.out, details=args.details)
    return 0 if args.action in ("cancel", "reject") else status


def follow(client: Client, job_id: str) -> JobDetail:
    """Show a job's progress on stderr, and return the job once it has finished."""
    print(f"Following {job_id}. It goes on if this command is stopped.", file=sys.stderr)
    with progress_bars() as watch:
        bar_of = cache(watch)
        for event in client.events(job_id):
            if event.stage and event.progress:
                news, left = event.progress, event.progress.seconds_left
                estimate = {} if left is None else {"minutes left": left / 60}
                bar_of(event.stage)(news.step, news.fraction, **news.metrics | estimate)
            elif event.stage and event.type == "retry" and event.error:
                bar_of(event.stage)(f"to be tried again ({event.error.code})", 0)
    return client.job(job_id)


def show_job(
    job: JobDetail, *, as_json: bool, out: Path | None = None, details: bool = False
) -> int:
    """Print a job, and return the exit status that it stands for."""
    if as_json:
        print(job.model_dump_json(indent=2))
    elif job.status == "succeeded" and job.result and job.result.diagnosis:
        show_diagnosis(job.result.diagnosis, job.request)
    elif job.status == "succeeded" and job.result and job.result.bills:
        show_bills(job.result.bills)
    elif job.status == "succeeded" and job.result and job.result.assessment:
        show_assessments([job.result.assessment])
    elif job.status == "succeeded" and job.result and job.result.report:
        show_outcome(job.result, job_opening(job.result, out), details=details)
        if out:
            say(f"The repaired files are in {out}")
        if job.publication == "held":
            say(f"To publish them as they are, run: tokmend jobs publish {job.id}")
            say(f"To decide against it, run: tokmend jobs reject {job.id} --reason TEXT")
    elif job.status == "failed" and job.publication == "held":
        say(f"The repair is done, but the push is not. Its verdict is {job.verdict}.")
        say(f"To try again, run: tokmend jobs publish {job.id} [--push ANOTHER/NAME]")
        if out:
            say(f"The repaired files are in {out}")
    else:
        say(f"{job.id} is {_state(job)}")
    for review in () if as_json else job.reviews:
        when, why = f"{review.at:%Y-%m-%d %H:%M} UTC", f": {review.reason}" if review.reason else ""
        say(f"{review.decision.capitalize()} by {review.by} at {when}{why}")
    if job.error:
        print(f"tokmend: {job.error.message}", file=sys.stderr)
    return 1 if job.status in ("failed", "cancelled") else 0


def _show_log(log: JobLog, *, as_json: bool) -> int:
    if as_json:
        print(log.model_dump_json(indent=2))
        return 0
    for line in log.data:
        attempt = f" {line.stage}#{line.attempt}" if line.attempt else ""
        say(f"{line.at:%Y-%m-%dT%H:%M:%SZ}{attempt} {line.message}")
    if not log.data:
        print("No worker has logged anything for this job.", file=sys.stderr)
    return 0


def _list(client: Client, args: argparse.Namespace) -> int:
    query = given(args, ("status", "publication", "limit", "after"))
    page = client.jobs(**query)
    if args.json:
        print(page.model_dump_json(indent=2))
        return 0
    rows = tuple(
        (j.id, j.request.model, j.request.script or j.request.language or "", _state(j))
        for j in page.data
    )
    show_table(Table(("Job", "Model", "Script", "State"), rows))
    if page.has_more:
        say(f"For older jobs, add --after {page.data[-1].id}")
    elif not rows:
        say("There are no such jobs." if query else "There are no jobs yet.")
    return 0


def _state(job: JobSummary) -> str:
    """Return text like `running, calibrate, 40%, 2 min left` or `succeeded, better, held`."""
    parts: list[str | None] = [job.status, job.stage, job.error.code if job.error else None]
    if job.progress:
        parts.append(f"{job.progress.fraction:.0%}")
        if job.progress.seconds_left is not None:
            parts.append(f"{job.progress.seconds_left / 60:.1f} min left")
    if job.status == "succeeded":
        parts += [job.verdict, None if job.publication == "not-requested" else job.publication]
    return ", ".join(filter(None, [*parts, "expired" * job.expired]))
