"""Decide which of a source's other files stay true after a repair, and why the rest do not."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

from tokmend.report import Report
from tokmend.report.source import Shape
from tokmend.report.tokenizer import Rebuild
from tokmend.source.files import (
    SINGLE_WEIGHTS,
    is_chat_template,
    is_companion,
    is_licence,
    is_vocabulary,
    is_weights,
)

_USUAL = ("config.json", "special_tokens_map.json", SINGLE_WEIGHTS)
_NOT_PORTABLE = ("auto_map", "_name_or_path")


def carry_over(
    report: Report, source_files: Path, out: Path, *, written: Collection[str]
) -> dict[str, str]:
    """Copy each source file that `written` does not replace, or give the reason not to."""
    source, left_out = report.diagnosis.source, {}
    for name in source.files:
        if name in written:
            continue
        reason = _reason_to_leave_out(name, source.shape, report.rebuild)
        if reason is None:
            _copy(source_files / name, out / name)
        elif not (source.revision or is_vocabulary(name) or name in _USUAL):
            left_out["*"] = "whatever else its folder holds"  # The names can be private.
        elif "/" in name and not is_companion(name.partition("/")[0] + "/config.json"):
            left_out[name.partition("/")[0] + "/"] = "a subfolder, which was not repaired"
        else:
            left_out[name] = reason
    return left_out


def _reason_to_leave_out(name: str, shape: Shape | None, rebuild: Rebuild) -> str | None:
    if is_companion(name):
        return None
    if is_vocabulary(name):
        return "it holds the old vocabulary, and some loaders would prefer it to tokenizer.json"
    if is_weights(name):
        return "weights for the old vocabulary"
    if name.endswith(".py"):
        return "remote code, which is never run or shipped"
    if name == "config.json":
        fits = shape is not None and rebuild.vocabulary_after <= shape.rows
        return None if fits else "its vocabulary size is that of the old tokenizer"
    if name == "special_tokens_map.json":
        return "it has the old names of special tokens" if rebuild.renamed_specials else None
    if name == "generation_config.json" or is_chat_template(name) or is_licence(name):
        return None
    if name == ".gitattributes":
        return "the Hub writes its own"
    # A folder on the user's disk can hold anything, so only what is known gets published.
    return "not needed to load the model, and it may describe only the original"


def _copy(original: Path, copy: Path) -> None:
    copy.parent.mkdir(exist_ok=True)
    config = json.loads(original.read_bytes()) if original.name == "config.json" else {}
    if any(key in config for key in _NOT_PORTABLE):
        kept = {key: value for key, value in config.items() if key not in _NOT_PORTABLE}
        copy.write_text(json.dumps(kept, indent=2) + "\n", encoding="utf-8")
    else:
        shutil.copyfile(original, copy)
