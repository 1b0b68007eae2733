"""With these routes the operator manages teams, and a team reads its webhook secret."""

from fastapi import APIRouter, Depends

from tokmend.jobs.backend import Backend
from tokmend.jobs.errors import ConflictError
from tokmend.jobs.schemas import NewKey, TeamDetail, TeamList, WebhookSecret
from tokmend.jobs.teams import Label, Team, TeamChanges, TeamPolicy
from tokmend_api.http.routes.dependencies import BackendDep, require_operator
from tokmend_api.http.routes.problems import ForbiddenError

router = APIRouter(prefix="/v1/teams", tags=["teams"], dependencies=[Depends(require_operator)])
own_router = APIRouter(prefix=router.prefix, tags=["teams"])


@router.get("")
def list_teams(backend: BackendDep) -> TeamList:
    """List every team, with its keys' names and what it uses."""
    return TeamList(data=tuple(_detail(backend, team) for team in backend.teams.all()))


@router.patch("/{team}")
def change_team(team: Label, body: TeamChanges, backend: BackendDep) -> TeamDetail:
    """Change a team's Hub token, namespace or limits. A team that does not exist is created."""
    backend.teams.change(team, body)
    return _detail(backend, backend.teams.get(team))


@router.post("/{team}/keys/{name}", status_code=201)
def create_key(team: Label, name: Label, backend: BackendDep) -> NewKey:
    """Make a key. Only its hash is kept, so this answer is the one chance to read it."""
    if not backend.settings.api_keys:
        message = "a request with no key still sees every team's jobs; set TOKMEND_API_KEYS first"
        raise ConflictError("keys-required", message)
    return NewKey(team=team, name=name, key=backend.teams.create_key(team, name))


@router.delete("/{team}/keys/{name}", status_code=204)
def revoke_key(team: Label, name: Label, backend: BackendDep) -> None:
    """Refuse a key from now on, and end its event streams. The team's jobs go on."""
    backend.teams.revoke_key(team, name)


@own_router.get("/{team}/webhook-secret")
def get_webhook_secret(team: Label, backend: BackendDep) -> WebhookSecret:
    """Return the secret that signs a team's webhooks, to the operator or to that team."""
    if backend.team not in (None, team):
        message = f"a team's key reads only its own secret; this one is of {backend.team}"
        raise ForbiddenError("operator-only", message)
    return WebhookSecret(team=team, secret=backend.teams.webhook_secret(team))


@router.post("/{team}/webhook-secret")
def replace_webhook_secret(team: Label, backend: BackendDep) -> WebhookSecret:
    """Give a team a new webhook secret, which signs every delivery from now on."""
    backend.teams.replace_webhook_secret(team)
    return get_webhook_secret(team, backend)


def _detail(backend: Backend, team: Team) -> TeamDetail:
    keys = (each for each in backend.teams.keys().values() if each.team == team.name)
    return TeamDetail(
        **team.model_dump(include=set(TeamPolicy.model_fields)),
        name=team.name,
        has_hub_token=team.hub_token is not None,
        running_jobs=backend.for_team(team.name).jobs.count("running"),
        stored_bytes=backend.teams.stored_bytes(team.name),
        keys=tuple(sorted(keys, key=lambda each: each.created_at)),
    )
