"""A repaired chat model beside its original, in llama.cpp's server.

    python -m benchmarks.llama_cpp REPAIRED

Both are quantised to 8 bits, and sent the same chats of NTREX through the OpenAI route, in turns.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.quality import ntrex
from benchmarks.quality.jobs import LANGUAGES
from tokmend.filenames import REPORT
from tokmend.llama_cpp.convert import convert
from tokmend.llama_cpp.quantize import quantize
from tokmend.llama_cpp.server import serving
from tokmend.report import Report
from tokmend.tokenizer.format.file import read_tokenizer

_PROMPT_BYTES, _ANSWER_TOKENS = 2000, 48
_ASK = "Continue this text in its own language.\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repaired", type=Path)
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()
    diagnosis = Report.read(args.repaired / REPORT).diagnosis
    repos = {"original": diagnosis.source.model, "repaired": str(args.repaired)}
    tokenizer = read_tokenizer(args.repaired / "tokenizer.json")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers = {}
        for name, repo in repos.items():
            convert(file := Path(folder, f"{name}.gguf"), repo)
            servers[name] = stack.enter_context(
                serving(quantize(file, "Q8_0", file.with_stem(f"{name}-8")))
            )
        for language in (LANGUAGES[diagnosis.language][1], "eng"):
            text, sums = " ".join(ntrex.lines(language)).encode(), {n: Counter() for n in repos}
            for turn in range(args.rounds):
                passage = text[turn * 10_000 :][:_PROMPT_BYTES].decode(errors="ignore")
                chat = {"messages": [{"role": "user", "content": _ASK + passage}]}
                found = {n: _measure(servers[n], chat) for n in sorted(repos, reverse=turn % 2)}
                for name, each in found.items():
                    sums[name].update({"failed requests": each is None})
                if None in found.values():
                    continue
                for name, each in found.items():
                    sums[name].update(each)
                prompt = servers["repaired"].post("/apply-template", json=chat).json()["prompt"]
                sums["repaired"]["prompt tokens, by the repo"] += tokenizer.count([prompt])
            for each in sums.values():
                each["bytes written a second"] = each["bytes written"] / each["seconds writing"]
            for measure, after in sums["repaired"].items():
                before = sums["original"][measure]
                ratio = f": {after / before:.3f}" if before else ""
                print(f"{language}, {measure}: {after:,.1f}, from {before:,.1f}{ratio}")


def _measure(server, chat: dict[str, object]) -> dict[str, float] | None:
    options = {"temperature": 0, "max_tokens": _ANSWER_TOKENS, "cache_prompt": False}
    response = server.post("/v1/chat/completions", json=chat | options)
    if not response.is_success:  # It fails an answer that holds a broken character.
        return None
    found = response.json()
    return {
        "prompt tokens": found["usage"]["prompt_tokens"],
        "answer tokens": found["usage"]["completion_tokens"],
        "seconds to the first token": found["timings"]["prompt_ms"] / 1000,
        "seconds writing": found["timings"]["predicted_ms"] / 1000,
        "bytes written": len(found["choices"][0]["message"]["content"].encode()),
    }


if __name__ == "__main__":
    main()
