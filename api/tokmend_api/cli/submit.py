"""`tokmend submit` sends a job to the daemon."""

import argparse
from pathlib import Path
from typing import get_args

from tokmend import Client
from tokmend.request import Kind
from tokmend.work_folder import scratch_folder
from tokmend_api.cli.gate import add_junit, gate
from tokmend_api.cli.jobs import follow, show_job
from tokmend_api.cli.options import (
    add_cost_options,
    add_details,
    add_job_options,
    add_json,
    add_model,
    add_url,
    build_request,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("--kind", choices=get_args(Kind), default="repair", help="default: repair")
    add("--push", metavar="REPO", help="a new, private Hub repo to create")
    add_job_options(parser)
    add_cost_options(parser, "versus")
    add("--webhook", metavar="URL", help="call this when the job finishes")
    add("--idempotency-key", metavar="KEY", help="the same command with the same key is one job")
    ending = parser.add_mutually_exclusive_group().add_argument
    ending("--no-wait", action="store_true", help="print the job's id and return")
    ending("--out", type=Path, metavar="DIR", help="download the repaired files to a new folder")
    add_junit(parser)
    add_url(parser)
    add_details(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    client, request = Client(args.url), build_request(args, kind=args.kind)
    if args.out:
        scratch_folder(args.out).cleanup()  # An unusable folder is refused before the job.
    fields = request.model_dump(exclude_defaults=True)
    job = client.submit(**fields, webhook=args.webhook, idempotency_key=args.idempotency_key)
    if args.no_wait:
        print(job.model_dump_json(indent=2) if args.json else job.id)
        return 0
    job = follow(client, job.id)
    out = args.out if job.result and job.result.report else None
    if out:
        client.download(job.id, out)
    status = show_job(job, as_json=args.json, out=out, details=args.details)
    return status or gate([job.result] if job.result else [], args.junit)
