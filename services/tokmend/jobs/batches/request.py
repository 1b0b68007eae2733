"""A batch request says what a user asks of a batch."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tokmend.addresses import collection_slug, model_id, owner_name
from tokmend.errors import InputError
from tokmend.request import JobOptions, JobRequest, Name, validated
from tokmend.scripts.target import resolve_target

_PART = r"[A-Za-z0-9_][A-Za-z0-9._-]{0,95}"
_MODEL = rf"({_PART}(/{_PART})?(@{_PART})?|/[^\x00-\x1f]+)"
_PLACEHOLDER = re.compile(r"\{(?:owner|name|script)\}")
_NOT_IN_AN_ID = re.compile(r"^_|--|\.\.|[-.](?:/|$)|\.git$")


def _check_pair(pair: str) -> str:
    if not re.fullmatch(rf"{_MODEL}=\w[\w, -]*", pair):
        raise ValueError("give a model and a script, like acme/chat=Thai")
    return pair


Patterns = Annotated[tuple[Name, ...], Field(max_length=100, fail_fast=True)]
Model = Annotated[str, Field(pattern=rf"^{_MODEL}$", max_length=1024), BeforeValidator(model_id)]
Pair = Annotated[str, Field(max_length=2048), AfterValidator(_check_pair)]
Slug = Annotated[
    str,
    Field(pattern=rf"^{_PART}/[A-Za-z0-9][A-Za-z0-9._-]{{0,200}}$"),
    BeforeValidator(collection_slug),
]


def is_folder(model: str) -> bool:
    return model.startswith("/")


def script_slug(script: str) -> str:
    """`Han, Hiragana` gives `han-hiragana`."""
    return "-".join(re.findall(r"[a-z0-9]+", script.lower()))


class BatchRequest(JobOptions):
    """The options apply to every job. Give one of `org`, `collection`, `models` and `pairs`."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns about a deferred body.

    org: Annotated[str, Field(pattern=rf"^{_PART}$"), BeforeValidator(owner_name)] | None = None
    """This names a Hub organisation or user."""
    collection: Slug | None = None
    """This is a Hub collection's slug."""
    models: tuple[Model, ...] = Field(default=(), fail_fast=True)
    """These are Hub ids, each with `@revision` if wanted, or folders' absolute paths."""
    pairs: tuple[Pair, ...] = Field(default=(), fail_fast=True)
    """Each is one repair, like `acme/chat=Thai`. They stand in for the models and the scripts."""
    scripts: tuple[Name, ...] = Field(
        default=(), max_length=200, validate_default=True, fail_fast=True
    )
    """Each gives one repo a model, and `Thai,Lao` joins two in one. `language` can stand in."""
    include: Patterns = ()
    """Where any globs are given, a model's id or its name must match one."""
    exclude: Patterns = ()
    max_parameters: int | None = Field(default=None, gt=0)
    """Larger models are skipped."""
    dry_run: bool = False
    """Only rank the models by what a repair would save and cost."""
    push: Annotated[str, Field(max_length=200)] | None = None
    """This gives the new repos' ids, with `{name}`, `{script}` and `{owner}` to fill in."""

    @field_validator("scripts")
    @classmethod
    def _settle_scripts(cls, scripts: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if paired := tuple(pair.rpartition("=")[2] for pair in info.data.get("pairs", ())):
            if not set(map(script_slug, scripts)) <= set(map(script_slug, paired)):
                raise ValueError("pairs name their own scripts; leave scripts out")
            scripts = paired
        if "pairs" not in info.data:  # They have been refused.
            return scripts
        if not scripts:
            if not info.data.get("language"):
                raise ValueError("give a script or a language, such as Devanagari or ne")
            try:
                return (",".join(resolve_target(None, info.data["language"], True).names),)
            except InputError as error:
                raise ValueError(error.message) from error
        return tuple({script_slug(script): script for script in scripts}.values())

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        if sum(map(bool, (self.org, self.collection, self.models, self.pairs))) != 1:
            raise ValueError("give exactly one of org, collection, models and pairs")
        return self

    @model_validator(mode="after")
    def _check_template(self) -> Self:
        if self.push is None:
            return self
        example = _PLACEHOLDER.sub("x", self.push)
        if not re.fullmatch(f"{_PART}/{_PART}", example) or _NOT_IN_AN_ID.search(example):
            raise ValueError("push must be a repo id like acme/{name}-{script}; {owner} works too")
        if "{name}" not in self.push and len(self.listed) != 1:
            raise ValueError("push needs {name}, or the models' repos would share one name")
        if "{script}" not in self.push and len(self.scripts) > 1:
            raise ValueError("push needs {script}, or the scripts' repos would share one name")
        return self

    @property
    def listed(self) -> tuple[str, ...]:
        """Return the models that the request names itself."""
        return self.models or tuple(dict.fromkeys(pair.rpartition("=")[0] for pair in self.pairs))

    def rows(self, models: Sequence[str]) -> list[tuple[str, str]]:
        """Return the model and the script of each repair."""
        if not self.pairs:
            return [(model, script) for model in models for script in self.scripts]
        spelling, chosen = {script_slug(each): each for each in self.scripts}, set(models)
        split = (pair.rpartition("=") for pair in self.pairs)
        return sorted({(m, spelling[script_slug(script)]) for m, _, script in split if m in chosen})

    def with_corpora(self, positions: Sequence[int]) -> Self:
        corpus, weights = (
            tuple(listed[at] for at in positions if listed)
            for listed in (self.corpus, self.corpus_weights)
        )
        return self.model_copy(update={"corpus": corpus, "corpus_weights": weights})

    def selects(self, model: str) -> bool:
        repo = model.partition("@")[0].lower()
        names = repo, repo.rpartition("/")[2]

        def matches(patterns: tuple[str, ...]) -> bool:
            return any(fnmatch.fnmatchcase(name, p.lower()) for name in names for p in patterns)

        return (not self.include or matches(self.include)) and not matches(self.exclude)

    def job(self, **fields: object) -> JobRequest:
        """Return the request of one of the batch's jobs."""
        options = {name: getattr(self, name) for name in JobOptions.model_fields}
        return validated(JobRequest, options | fields)
