"""`tokmend watch` has the daemon repair an organisation's new models as they come."""

import argparse
import sys
import time

from tokmend import Client
from tokmend.jobs.batches.watch import WatchRequest, WatchSummary
from tokmend.jobs.schemas import WatchList
from tokmend.report.tables import Row, Table
from tokmend_api.cli.batch import add_batch_options
from tokmend_api.cli.options import add_actions, given
from tokmend_api.cli.terminal import say, show_table

_FIRST_CHECK_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    create, _, delete = add_actions(
        parser,
        ("create", _create, "repair each model of an organisation once, now and as new ones come"),
        ("list", _list, "list the watches"),
        ("delete", _delete, "stop watching; a running batch goes on"),
    )
    create.add_argument("--org", required=True, help="a Hub organisation or user")
    create.add_argument("--every-seconds", metavar="S", help="check this often (default: 3600)")
    create.add_argument(
        "--quiet-seconds", metavar="S", help="wait this long for a further commit (default: 30)"
    )
    add_batch_options(create)
    delete.add_argument("id", metavar="ID")


def run(args: argparse.Namespace) -> int:
    args.act(Client(args.url), args)
    return 0


def _create(client: Client, args: argparse.Namespace) -> None:
    watch = client.watch(**given(args, WatchRequest.model_fields))
    if error := _first_check(client, watch).error:
        print(f"tokmend: the first check failed: {error.message}", file=sys.stderr)
    if args.json:
        print(watch.model_dump_json(indent=2))
        return
    say(f"{watch.id} checks {watch.request.org} every {watch.request.every_seconds:g} s.")
    say("To act at once, give a Hub webhook this path on the daemon, and this secret, shown once:")
    say(f"{watch.hook_path}\n{watch.hook_secret}")


def _first_check(client: Client, watch: WatchSummary) -> WatchSummary:
    """Wait a moment for it, so that a wrong name is told of at once."""
    deadline = time.monotonic() + _FIRST_CHECK_SECONDS
    while watch.checked_at is None and time.monotonic() < deadline:
        time.sleep(0.25)
        watch = next((each for each in client.watches() if each.id == watch.id), watch)
    return watch


def _list(client: Client, args: argparse.Namespace) -> None:
    def row(watch: WatchSummary) -> Row:
        checked = f"{watch.checked_at:%Y-%m-%d %H:%M} UTC" if watch.checked_at else "not yet"
        scripts, error = " ".join(watch.request.scripts), watch.error.message if watch.error else ""
        return watch.id, str(watch.request.org), scripts, checked, watch.batch or "", error

    watches = client.watches()
    if args.json:
        print(WatchList(data=watches).model_dump_json(indent=2))
    elif watches:
        columns = ("Watch", "Organisation", "Scripts", "Checked", "Latest batch", "Error")
        show_table(Table(columns, tuple(map(row, watches))))
    else:
        say("There are no watches.")


def _delete(client: Client, args: argparse.Namespace) -> None:
    client.delete_watch(args.id)
    print(f"{args.id} is deleted.", file=sys.stderr)
