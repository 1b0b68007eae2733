"""`tokmend teams` manages a daemon's teams and their keys. It needs one of TOKMEND_API_KEYS."""

import argparse
import sys
from pathlib import Path

from pydantic import ByteSize, TypeAdapter

from tokmend.client.connection import Connection, route
from tokmend.errors import InputError
from tokmend.jobs.schemas import NewKey, TeamDetail, TeamList, WebhookSecret
from tokmend.jobs.teams import TeamChanges
from tokmend.report import figures
from tokmend.report.tables import Row, Table
from tokmend.settings import Settings
from tokmend_api.cli.options import add_actions, given
from tokmend_api.cli.terminal import say, show_table

_CLEARABLE = [name.replace("_", "-") for name in TeamChanges.model_fields]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _, change, create, revoke, secret = add_actions(
        parser,
        ("list", _list, "list the teams, their keys and what they use"),
        ("set", _set, "set a team's Hub token, namespace or limits"),
        ("create-key", _create_key, "print a new key, once; a team's first key creates the team"),
        ("revoke-key", _revoke_key, "refuse a key from now on"),
        ("webhook-secret", _webhook_secret, "print the secret that signs a team's webhooks"),
    )
    for action in (change, create, revoke, secret):
        action.add_argument("team", metavar="TEAM")
    for action in (create, revoke):
        action.add_argument("name", metavar="NAME", help="the key's name, such as ci")
    secret.add_argument("--replace", action="store_true", help="make a new one first")
    add = change.add_argument
    add("--hub-token-file", metavar="FILE", help="a file with the team's Hub token; - is stdin")
    add("--namespace", metavar="OWNER", help="the only Hub organisation that it may push to")
    add("--max-running-jobs", type=int, metavar="N", help="further jobs stay queued")
    add("--max-stored-bytes", type=size, metavar="SIZE", help="uploads and jobs' files, as 500GB")
    add("--clear", action="append", choices=_CLEARABLE, help="remove a setting; repeatable")


def run(args: argparse.Namespace) -> int:
    args.act(Connection.of(Settings.load(url=args.url)), args)
    return 0


def size(text: str) -> int:
    return int(TypeAdapter(ByteSize).validate_python(text))


def _list(daemon: Connection, args: argparse.Namespace) -> None:
    teams = daemon.call(TeamList, "GET", route("teams"))
    if args.json:
        print(teams.model_dump_json(indent=2))
    elif teams.data:
        _show(*teams.data)
    else:
        say("There are no teams yet. To make one, run: tokmend teams create-key TEAM NAME")


def _set(daemon: Connection, args: argparse.Namespace) -> None:
    changes = {name.replace("-", "_"): None for name in args.clear or ()}
    body = changes | given(args, TeamChanges.model_fields)
    if args.hub_token_file:
        body["hub_token"] = _read_token(args.hub_token_file)
    team = daemon.call(TeamDetail, "PATCH", route("teams", args.team), json=body)
    if args.json:
        print(team.model_dump_json(indent=2))
    else:
        _show(team)


def _create_key(daemon: Connection, args: argparse.Namespace) -> None:
    new = daemon.call(NewKey, "POST", route("teams", args.team, "keys", args.name))
    print(new.model_dump_json(indent=2) if args.json else new.key)
    print("Keep this key: the daemon has only its hash.", file=sys.stderr)


def _revoke_key(daemon: Connection, args: argparse.Namespace) -> None:
    daemon.request("DELETE", route("teams", args.team, "keys", args.name))
    print(f"The key {args.name} of {args.team} is revoked.", file=sys.stderr)


def _webhook_secret(daemon: Connection, args: argparse.Namespace) -> None:
    method = "POST" if args.replace else "GET"
    found = daemon.call(WebhookSecret, method, route("teams", args.team, "webhook-secret"))
    print(found.model_dump_json(indent=2) if args.json else found.secret)


def _read_token(file: str) -> str:
    """A token is never an argument, which the shell's history and `ps` would show."""
    try:
        return (sys.stdin.read() if file == "-" else Path(file).read_text("utf-8-sig")).strip()
    except (OSError, UnicodeError):
        message = "--hub-token-file must be a UTF-8 file that holds the token, or - for stdin"
        raise InputError("invalid-request", message) from None


def _show(*teams: TeamDetail) -> None:
    def row(team: TeamDetail) -> Row:
        running, stored = str(team.running_jobs), figures.size(team.stored_bytes)
        if team.max_running_jobs:
            running += f" of {team.max_running_jobs}"
        if team.max_stored_bytes:
            stored += f" of {figures.size(team.max_stored_bytes)}"
        keys = ", ".join(key.name for key in team.keys)
        token = "its own" if team.has_hub_token else "none"
        return team.name, keys, token, team.namespace or "any", running, stored

    columns = ("Team", "Keys", "Hub token", "Namespace", "Running", "Stored")
    show_table(Table(columns, tuple(map(row, teams))))
