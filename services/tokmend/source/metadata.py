"""The metadata at the top of a source's model card."""

import re
from typing import Any

from tokmend.report.source import Source
from tokmend.source.fetch import fetch_file

CARD = "README.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)


def fetch_metadata(source: Source) -> dict[str, Any]:
    if CARD not in source.files:
        return {}
    return parse_metadata(fetch_file(source, CARD).read_text("utf-8-sig", errors="replace"))


def parse_metadata(card: str) -> dict[str, Any]:
    """The card's YAML header; empty where it has none or a broken one, as on the Hub."""
    import yaml

    header = _FRONT_MATTER.match(card)
    try:
        metadata = yaml.safe_load(header[1]) if header else None
    except (yaml.YAMLError, ValueError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def strings(value: object) -> list[str]:
    """A field such as `base_model` or `language`, which is one string or a list of them."""
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, str)]
