"""Text cut into passages by its bytes alone, so that every tokenizer gets the same ones."""

import importlib.util
from collections.abc import Iterable, Iterator
from pathlib import Path

CODE_SOURCE = "Python's standard library"
REPLAYED_MODULES = ("argparse", "calendar", "configparser", "csv", "textwrap", "smtplib", "pprint")
SCORED_MODULES = ("heapq", "fnmatch", "shlex", "sched", "netrc", "graphlib", "queue", "tabnanny")


def read_lines(path: Path) -> list[str]:
    """Only a line feed ends a line: U+2028 and the like are text."""
    lines = path.read_text(encoding="utf-8").split("\n")
    return [line for line in lines if line.strip()]


def cut(texts: Iterable[str], most_bytes: int, at: str = " ") -> Iterator[str]:
    """Yield each text in parts of at most `most_bytes`, cut before a space where there is one."""
    for text in texts:
        start = 0
        while start < len(text):
            part = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
            if start + len(part) < len(text) and (space := part.rfind(at)) > len(part) // 2:
                part = part[:space]
            start += len(part)
            if part.strip():
                yield part


def spread(passages: list[str], most_bytes: int) -> list[str]:
    """Take about `most_bytes` of the passages, evenly from first to last."""
    share = most_bytes / max(size(passages), 1)
    if share >= 1:
        return passages
    count = max(1, int(len(passages) * share))
    return [passages[index * len(passages) // count] for index in range(count)]


def size(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def code_passages(modules: Iterable[str], most_bytes: int) -> list[str]:
    specs = (importlib.util.find_spec(name) for name in modules)
    paths = [Path(spec.origin) for spec in specs if spec and spec.origin]
    sources = [path.read_text("utf-8") for path in paths if path.suffix == ".py" and path.is_file()]
    return list(cut(sources, most_bytes, at="\n"))


def distinct_share(text: str) -> float:
    """Give the share of the text's runs of characters that are no repetition."""
    runs = character_runs(text)
    return len(set(runs)) / len(runs)


def character_runs(text: str, length: int = 4) -> list[str]:
    """Give each run of so many characters, or the text itself where it is shorter."""
    return [text[at : at + length] for at in range(len(text) - length + 1)] or [text]
