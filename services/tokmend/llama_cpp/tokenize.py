"""Ask llama.cpp itself for a text's ids."""

import json
from pathlib import Path

from tokmend.llama_cpp.programs import run_program

PROGRAM = "llama-tokenize"
# llama.cpp takes Qwen's ordinary token `</s>` for a special one, repaired or not.
_OPTIONS = ("--ids", "--stdin", "--no-bos", "--no-escape", "--no-parse-special")


def llama_cpp_ids(model: Path, text: str) -> list[int]:
    lines = run_program(PROGRAM, model, _OPTIONS, text).stdout.splitlines()
    ids: list[int] = json.loads(next((x for x in reversed(lines) if x.startswith(b"[")), b"[]"))
    return ids
