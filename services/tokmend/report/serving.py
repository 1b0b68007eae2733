"""The commands that serve a repair."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from tokmend.report import Report, tables


class Way(NamedTuple):
    runtime: str
    note: str
    commands: str


def ways(report: Report) -> Iterator[Way]:
    """Each is to be run in a copy of the repo."""
    shape = report.diagnosis.source.shape
    if not (report.evaluation and shape and shape.causal) or report.adapter:
        return
    code = "from transformers import pipeline; print(pipeline('text-generation', '.')('Hello'))"
    loaded = "This job loaded these files, and generated with them."
    yield Way("transformers", loaded, f'python -c "{code}"')
    yield Way("vLLM", "Not run.", "vllm serve .")
    status, note = tables.llama_cpp(report)
    if status == tables.BROKEN:
        yield Way("llama.cpp and Ollama", f"Not served there: {note}.", "")
        return
    convert = shlex.join(["tokmend", "gguf", "../repaired.gguf", "--repo", "."])
    yield Way(
        "llama.cpp",
        "Not run. The first command checks llama.cpp's ids; add --quantize Q4_K_M for 4 bits.",
        f"{convert}\nllama-server --model ../repaired.gguf --jinja",
    )
    yield Way(
        "Ollama",
        "Not run. Never give Ollama this folder itself: its own converter can take the old pattern "
        "or lose the order of the merges, in silence.",
        f"{convert}\nollama create repaired -f ../repaired.Modelfile",
    )
