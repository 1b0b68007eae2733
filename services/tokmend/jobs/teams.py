"""Teams share a daemon. Each has keys and a webhook secret, and may have a Hub token and limits.

Wherever a team is `None`, it is the operator: whoever holds one of TOKMEND_API_KEYS.
"""

import base64
import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from tokmend.errors import InputError, TransientError
from tokmend.jobs.connection import Redis, key, team_key
from tokmend.jobs.erasure import ask_to_erase
from tokmend.jobs.errors import ConflictError, NotFoundError, TooLargeError
from tokmend.jobs.vault import Vault
from tokmend.record import Record
from tokmend.report import figures

KEY_PREFIX = "tmk_"
Label = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$")]


class TeamPolicy(Record):
    namespace: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,95}$")] | None = None
    """The team may push only to this Hub organisation or user."""
    max_running_jobs: int | None = Field(default=None, gt=0, lt=2**31)
    """Further jobs stay queued."""
    max_stored_bytes: int | None = Field(default=None, gt=0, lt=2**63)
    """This counts the team's uploads and its jobs' files."""


class TeamChanges(TeamPolicy):
    """A field that is left out keeps its value, and null clears it."""

    model_config = ConfigDict(extra="forbid", defer_build=False)  # FastAPI warns otherwise.

    hub_token: Annotated[str, Field(pattern=r"^[!-~]{8,4096}$")] | None = Field(None, repr=False)
    """Without one, the team reads public models and pushes nothing. It is never shown."""


class Team(TeamPolicy):
    """The stored record. Its secrets are encrypted, but version 1 had a plain token."""

    format_version: Literal[1, 2] = 2
    name: str
    hub_token: str | None = Field(default=None, repr=False)
    webhook_secret: str | None = Field(default=None, repr=False)


class ApiKey(Record):
    """A key is stored under its SHA-256, and the key itself nowhere."""

    format_version: Literal[1] = 1
    team: str
    name: str
    created_at: datetime


def digest(secret: str) -> str:
    """The secrets are 256 random bits, so they need no salt and no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


def read_team(client: Redis, name: str | None) -> Team:
    """Return a team. The operator's has no secrets and no limits."""
    text = name and client.hget(key("teams"), name)
    return Team.model_validate_json(text) if text else Team(name=name or "")


class TeamStore:
    def __init__(self, client: Redis, vault: Vault) -> None:
        self._redis, self._vault = client, vault

    def get(self, name: str | None) -> Team:
        return read_team(self._redis, name)

    def all(self) -> list[Team]:
        teams = map(Team.model_validate_json, self._redis.hvals(key("teams")))
        return sorted(teams, key=lambda team: team.name)

    def change(self, name: str, changes: TeamChanges) -> None:
        """Change a team, or create it."""
        fields = changes.model_dump(exclude_unset=True)
        if changes.hub_token:
            fields["hub_token"] = self._vault.encrypt(changes.hub_token)
        self._update(name, fields)

    def upgrade(self) -> None:
        """Encrypt the tokens of version 1, and give its teams their webhook secrets."""
        for team in self.all():
            if team.format_version == 1:
                self._update(team.name, {})

    def hub_token(self, name: str | None) -> str | None:
        team = self.get(name)
        is_plain = team.format_version == 1  # A worker can start before the API has upgraded it.
        if team.hub_token is None or is_plain:
            return team.hub_token
        return self._vault.decrypt(team.hub_token)

    def webhook_secret(self, name: str) -> str:
        if not self._redis.hexists(key("teams"), name):
            raise NotFoundError("team-not-found", f"there is no team {name}; list them to find it")
        if (encrypted := self.get(name).webhook_secret) is None:
            raise TransientError("upgrade-pending", "the API has yet to upgrade the teams")
        return self._vault.decrypt(encrypted)

    def replace_webhook_secret(self, name: str) -> None:
        self._update(name, {"webhook_secret": self._new_webhook_secret()})

    def _update(self, name: str, fields: Mapping[str, object]) -> None:
        def write(pipe: Redis) -> None:
            old = self.get(name)
            is_plain = old.format_version == 1
            current = {
                "format_version": 2,
                "hub_token": self._vault.encrypt(old.hub_token)
                if is_plain and old.hub_token
                else old.hub_token,
                "webhook_secret": old.webhook_secret or self._new_webhook_secret(),
            }
            new = old.model_copy(update={**current, **fields})
            pipe.multi()
            pipe.hset(key("teams"), name, new.model_dump_json())
            if is_plain or old.hub_token not in (None, new.hub_token):
                ask_to_erase(pipe)

        self._redis.transaction(write, key("teams"))

    def _new_webhook_secret(self) -> str:
        return self._vault.encrypt(f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}")

    def stored_bytes(self, name: str) -> int:
        return sum(map(int, self._redis.hvals(team_key(name, "stored"))))

    def require_space(self, name: str | None, more_bytes: int = 1) -> None:
        team = self.get(name)
        if team.max_stored_bytes is None:
            return
        if (used := self.stored_bytes(team.name)) + more_bytes > team.max_stored_bytes:
            message = (
                f"{name} stores {figures.size(used)} of its {figures.size(team.max_stored_bytes)}, "
                "which leaves no room; delete jobs or uploads, or ask the operator for more"
            )
            raise TooLargeError("storage-full", message)

    def require_push(self, name: str | None, push: str | None) -> None:
        """Refuse a repo that is not the team's to create. A template's `{owner}` is left open."""
        if name is None or not push:
            return
        team, owner = self.get(name), push.partition("/")[0]
        if team.namespace and "{" not in owner and owner.lower() != team.namespace.lower():
            message = f"{name} may not push to {push}; give a repo under {team.namespace}/"
            raise InputError("outside-namespace", message)
        if team.hub_token is None:
            message = (
                f"{name} has no Hub token, so it cannot push; leave push out and download the "
                "result, or ask the operator to give the team a token"
            )
            raise InputError("no-hub-token", message)

    def create_key(self, team: str, name: str) -> str:
        """Return a new key, which cannot be read again. A team's first key creates it."""
        secret = KEY_PREFIX + secrets.token_hex(32)
        record = ApiKey(team=team, name=name, created_at=datetime.now(UTC))

        def write(pipe: Redis) -> None:
            if self._digest_of(team, name):
                message = f"{team} has a key named {name}; revoke it, or choose another name"
                raise ConflictError("key-exists", message)
            pipe.multi()
            pipe.hset(key("api-keys"), digest(secret), record.model_dump_json())

        self.change(team, TeamChanges())
        self._redis.transaction(write, key("api-keys"))
        return secret

    def revoke_key(self, team: str, name: str) -> None:
        if not (found := self._digest_of(team, name)):
            message = f"{team} has no key named {name}; list the teams to find it"
            raise NotFoundError("key-not-found", message)
        self._redis.hdel(key("api-keys"), found)

    def find_key(self, secret: str) -> ApiKey | None:
        text = self._redis.hget(key("api-keys"), digest(secret))
        return ApiKey.model_validate_json(text) if text else None

    def keys(self) -> dict[str, ApiKey]:
        """Return every team's keys by their digests."""
        stored = self._redis.hgetall(key("api-keys"))
        return {hashed: ApiKey.model_validate_json(text) for hashed, text in stored.items()}

    def _digest_of(self, team: str, name: str) -> str | None:
        keys = self.keys().items()
        return next((hashed for hashed, k in keys if (k.team, k.name) == (team, name)), None)


def note_stored(pipe: Redis, team: str | None, owner_id: str, size: int) -> None:
    """Count the bytes of a job or an upload against its team."""
    if team and size:
        pipe.hset(team_key(team, "stored"), owner_id, size)
    elif team:
        pipe.hdel(team_key(team, "stored"), owner_id)
