"""A request's fields become a form, so that a new option appears on the page by itself."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from fontTools.unicodedata import script_name

from tokmend.errors import InputError
from tokmend.jobs import uploads
from tokmend.jobs.backend import Backend
from tokmend.record import Record
from tokmend.request import parse_count
from tokmend.scripts.languages import all_languages
from tokmend_api.http.page.subjects import each_repair, sorted_out

_FILES_AT_MOST = {
    "corpus": None,
    "replay": None,
    "parallel": 2,
    "exclude_tokens": 1,
    "include_tokens": 1,
    "tests": 1,
}
_LABELS = {
    "push": "Push to",
    "pairs": "Repairs",
    "org": "Organisation",
    "apply": "Repair to apply",
    "resume": "Repair to resume",
    "base": "Original",
    "versus": "Other models",
    "gpu_price": "GPU price",
    "allow_ascii": "Allow ASCII",
    "lora_rank": "LoRA rank",
}
_GROUPS = {
    "Which models": "pairs include exclude max_parameters",
    "From an earlier repair": "apply resume base",
    "Text": "corpus_weights replay parallel",
    "Tokenizer": (
        "new_tokens include_tokens exclude_tokens strategy regex rename_specials allow_ascii"
    ),
    "Training": (
        "mode budget_seconds budget_tokens learning_rate lora_rank sequence_length "
        "batch_tokens new_rows keep_tied min_rows seed"
    ),
    "Verdict": (
        "tests control control_match target_margin regression_margin generation_margin skill_margin"
    ),
    "Cost": "price monthly_tokens versus prices monthly_requests gpu_price",
    "Publishing": "hold force_push",
}
_SUGGESTED_LANGUAGES = 200
_BETWEEN_ADDRESSES = re.compile(r"(?<![,\s])[,\s]+(?=hf://|upload:)")
_SPAN = r"(\d{1,9}(?:\.\d{1,9})?) ?(s|m|h|d|(?:sec|second|min|minute|hr|hour|day)s?)(?![a-z]) ?"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass(frozen=True)
class Field:
    name: str
    hint: str
    kind: str
    """This is `sources`, `source`, `ticks`, `choice`, or the field's type in JSON."""
    choices: tuple[str, ...]
    default: object
    required: bool
    slots: int | None
    """It takes this many text sources, where that is fixed."""

    @property
    def label(self) -> str:
        return _LABELS.get(self.name) or self.name.replace("_", " ").capitalize()

    def read(self, texts: list[str]) -> object:
        """Turn what was typed into the request's value, which the request then checks."""
        if self.kind in ("sources", "ticks"):
            return [source for text in texts for source in _BETWEEN_ADDRESSES.split(text)]
        if self.name == "scripts":
            return each_repair(texts[-1])
        if self.kind == "array":
            return texts[-1].replace(",", " ").split()
        if self.name.endswith("_seconds") and (seconds := _seconds(texts[-1])) is not None:
            return seconds
        if self.kind == "integer" and (number := parse_count(texts[-1])) is not None:
            return number
        return texts[-1]


@dataclass(frozen=True)
class Entry:
    """A field holds this value. An upload is shown by the name of its file."""

    value: str
    shown: str


@dataclass(frozen=True)
class Form:
    fields: Mapping[str, Field]
    scripts: tuple[str, ...]
    """These are suggested, the most used first."""
    languages: tuple[str, ...]

    def groups(self, shown: Collection[str]) -> dict[str, list[Field]]:
        """Sort the fields that are not `shown` under headings."""
        heading = {name: title for title, names in _GROUPS.items() for name in names.split()}
        groups: dict[str, list[Field]] = {title: [] for title in (*_GROUPS, "Other")}
        for name, field in self.fields.items():
            if name not in shown:
                groups[heading.get(name, "Other")].append(field)
        return {title: fields for title, fields in groups.items() if fields}

    def read(self, typed: Mapping[str, list[str]]) -> dict[str, object]:
        """Return a request's values. A field that was left empty keeps its default."""
        given = {
            name: [t.strip() for t in typed.get(name, ()) if t.strip()] for name in self.fields
        }
        values = {name: self.fields[name].read(texts) for name, texts in given.items() if texts}
        several = values.pop("scripts", None)
        scripts, language = sorted_out(
            several if isinstance(several, list) else given.get("script", [])[-1:],
            str(values.pop("language", "")),
        )
        if "scripts" in self.fields:
            return values | {"scripts": scripts, "language": language or None}
        return values | {"script": ",".join(scripts) or None, "language": language or None}

    def entries(self, values: Mapping[str, object], backend: Backend) -> dict[str, list[Entry]]:
        """Return what each field holds, to fill it in or to tell which one an error quotes."""
        return {
            name: [
                _entry(item, backend)
                for item in (value if isinstance(value, list | tuple) else [value])
            ]
            for name, value in values.items()
            if name in self.fields and value is not None and value != ""
        }


@cache
def form_of(request: type[Record]) -> Form:
    schema = request.model_json_schema()
    fields = {
        name: _field(name, about, name in schema.get("required", ()))
        for name, about in schema["properties"].items()
    }
    written = [each.scripts for each in all_languages() if each.has_sample]
    names = (",".join(script_name(code, code) for code in codes) for codes in written)
    spoken = (each.name.partition(" (")[0] for each in all_languages() if "," not in each.name)
    languages = tuple(dict.fromkeys(spoken))[:_SUGGESTED_LANGUAGES]
    return Form(fields, tuple(dict.fromkeys(names)), languages)


def _seconds(text: str) -> float | None:
    """`1h 30 min` is 5400."""
    if not re.fullmatch(f"(?:{_SPAN}){{1,4}}", text.lower()):
        return None
    spans = re.findall(_SPAN, text.lower())
    return sum(float(number) * _UNIT_SECONDS[unit[0]] for number, unit in spans)


def _entry(value: object, backend: Backend) -> Entry:
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    if not text.startswith(uploads.PREFIX):
        return Entry(text, text)
    try:
        name = backend.uploads.use(text).name
    except InputError:
        name = "an upload that is gone"
    return Entry(text, name + "".join(text.partition("#")[1:]))


def _field(name: str, about: Mapping[str, Any], required: bool) -> Field:
    shape = about.get("anyOf", [about])[0]
    kind = "choice" if "enum" in shape else shape["type"]
    if name in _FILES_AT_MOST:
        kind = "sources" if kind == "array" else "source"
    if name == "pairs":
        kind = "ticks"
    return Field(
        name=name,
        hint=about.get("description", "")
        + " Write it like 90, 20s or 5 min." * name.endswith("_seconds"),
        kind=kind,
        choices=tuple(shape.get("enum", ())),
        default=about.get("default"),
        required=required,
        slots=_FILES_AT_MOST.get(name),
    )
