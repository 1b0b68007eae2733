"""Have llama.cpp itself write text with a GGUF file."""

import re
from pathlib import Path
from typing import NamedTuple

from tokmend.llama_cpp.programs import run_program

PROGRAM = "llama-completion"
_OPTIONS = ("-no-cnv", "--no-display-prompt", "--no-escape", "--perf", "--ctx-size", "512")
_WRITING_TIME = re.compile(rb"(?<!prompt) eval time = *([\d.]+) ms")


class Written(NamedTuple):
    text: str
    seconds: float
    """This is the time spent on writing, without loading and reading."""


def generate(model: Path, prompt: str, tokens: int, *options: str) -> Written:
    """It is greedy unless `options` say otherwise."""
    command = [
        *_OPTIONS,
        "--prompt",
        prompt,
        "--predict",
        str(tokens),
        *(options or ("--temp", "0")),
    ]
    done = run_program(PROGRAM, model, command)
    timed = _WRITING_TIME.search(done.stderr)
    text = done.stdout.decode(errors="ignore").rstrip("\n").removesuffix(" [end of text]")
    return Written(text, float(timed[1]) / 1000 if timed else 0.0)
