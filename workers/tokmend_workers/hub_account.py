"""A team's work reaches the Hub with the team's token or with none, never with the operator's."""

import os
from pathlib import Path

from tokmend.jobs.teams import TeamStore

_OPERATORS_VARIABLES = (
    "HF_TOKEN",
    "HUGGING_FACE_HUB_TOKEN",
    "HF_OIDC_RESOURCE",
    "HF_OIDC_ID_TOKEN",
)
_PUBLIC = "_public"  # No team's name begins so.


def use_hub_account(teams: TeamStore, team: str | None) -> None:
    """Switch this process for good, so call it only in a child.

    A token also has a cache of its own. Cached files are read without asking the Hub, so a shared
    cache would hand one team's private models to another.
    """
    if team is None:
        return
    from huggingface_hub import constants

    token = teams.hub_token(team)
    for variable in _OPERATORS_VARIABLES:
        os.environ.pop(variable, None)
    if token:
        os.environ["HF_TOKEN"] = token
    cache = Path(constants.HF_HUB_CACHE, "tokmend-teams", team if token else _PUBLIC)
    # `hf auth login` leaves the operator's token in a file.
    for name, path in {"HF_HUB_CACHE": str(cache), "HF_TOKEN_PATH": os.devnull}.items():
        os.environ[name] = path
        setattr(constants, name, path)  # The variable was read before this process was forked.
