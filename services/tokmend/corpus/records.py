"""The text of nested records, as JSON and Parquet have them.

A field's name is its keys joined by dots, and lists leave no trace in it: the text of
`{"messages": [{"content": "hi"}]}` is in `messages.content`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from tokmend.corpus.columns import normal_name

SAMPLE_RECORDS = 200

Field = tuple[str, str]


def text_fields(value: object, name: str = "") -> Iterator[Field]:
    """Each string in a record, with its field's name. A null counts as an empty string."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from text_fields(item, nested_name(name, key))
    elif isinstance(value, list):
        for item in value:
            yield from text_fields(item, name)
    elif isinstance(value, bytes):
        yield name, value.decode()
    elif value is None:
        yield name, ""


@lru_cache(maxsize=1024)
def nested_name(parent: str, key: str) -> str:
    # pandas writes a column as an object whose keys are row numbers.
    if key.isdigit():
        return parent
    return f"{parent}.{normal_name(key)}" if parent else normal_name(key)


def by_name(fields: Iterable[Field]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for name, text in fields:
        values[name].append(text)
    return values
