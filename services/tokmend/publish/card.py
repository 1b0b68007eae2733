"""The model card is a report as Markdown, under metadata that the Hub understands."""

import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any, Literal

import jinja2
import yaml

from tokmend.publish import markdown
from tokmend.publish.licence import Terms
from tokmend.report import Report, corpus_tables, figures, serving, tables, teaching, wording
from tokmend.report.opening import opening
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobRequest
from tokmend.source.files import MODULES
from tokmend.source.metadata import strings

TAG = "tokmend"
"""This marks every output on the Hub, so that a batch can pass over it."""

_Holds = Literal["tokenizer", "model", "adapter"]
_INHERITED = ("license", "license_name")
_LINK = re.compile(r"https?://[^\s<>\"]+|\w[\w./-]*|\./[\w./-]+", re.IGNORECASE)
"""A licence is on the web or in the repo. A link of any other scheme can run code."""
_LANGUAGE_CODE = re.compile(r"([a-z]{2,3})(?:[-_]\w+)*")
_DATASET = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)")


def render_card(
    report: Report,
    *,
    source_metadata: Mapping[str, Any],
    terms: Terms,
    left_out: Mapping[str, str],
    chart: str | None,
) -> str:
    """`left_out` gives the reason for each missing source file, and `chart` names an image."""
    holds: _Holds = "tokenizer" if report.verdict == "tokenizer-only" else "model"
    holds = "adapter" if report.adapter else holds
    metadata = _metadata(report.diagnosis, report.request, source_metadata, holds)
    body = _template().render(
        report=report,
        opening=opening(report),
        terms=terms,
        licence=", ".join(strings(metadata.get("license_name") or metadata.get("license"))),
        left_out=left_out,
        chart=chart,
    )
    return f"{_header(metadata)}\n{body}"


def card_header(diagnosis: Diagnosis, request: JobRequest, inherited: Mapping[str, Any]) -> str:
    """Give the metadata that the card will have, which is known before any training."""
    holds: _Holds = "tokenizer" if request.tokenizer_only else "model"
    return _header(_metadata(diagnosis, request, inherited, holds))


def _header(metadata: dict[str, Any]) -> str:
    return f"---\n{yaml.safe_dump(metadata, allow_unicode=True, sort_keys=False)}---\n"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        finalize=markdown.escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        md=markdown, figures=figures, tables=tables, teaching=teaching, wording=wording
    )
    environment.globals.update(corpus_tables=corpus_tables, serving=serving)
    template = resources.files(__package__).joinpath("card.md.jinja").read_text("utf-8")
    return environment.from_string(template)


def _metadata(
    diagnosis: Diagnosis, request: JobRequest, inherited: Mapping[str, Any], holds: _Holds
) -> dict[str, Any]:
    source, text, has_weights = diagnosis.source, diagnosis.text, holds != "tokenizer"
    is_derived = source.revision and holds != "adapter"  # An adapter's config names its base.
    languages = strings(inherited.get("language"))
    named = diagnosis.languages or (diagnosis.language or "",)
    languages += [code[1] for code in map(_LANGUAGE_CODE.fullmatch, named) if code]
    sources = text.sources if text and text.kind != "corpus" else ()
    library = "sentence-transformers" if MODULES in source.files else "transformers"
    fields = {
        **{key: inherited.get(key) for key in _INHERITED},
        "license_link": _LINK.fullmatch(link := str(inherited.get("license_link") or "")) and link,
        "library_name": "peft" if holds == "adapter" else library,
        "pipeline_tag": has_weights and inherited.get("pipeline_tag"),
        "base_model": is_derived and source.model,
        "base_model_relation": is_derived and has_weights and "finetune",
        "language": list(dict.fromkeys(languages)),
        "datasets": sorted({found[1] for name in sources if (found := _DATASET.match(name))}),
        "tags": [TAG, *(script.lower() for script in diagnosis.scripts)],
        **{key: value for key, value in inherited.items() if str(key).startswith("extra_gated")},
    }
    return {key: value for key, value in fields.items() if value}
