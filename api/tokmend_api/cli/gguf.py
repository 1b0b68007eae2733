"""`tokmend gguf` makes a GGUF file, or mends the tokenizer of a converted one."""

import argparse
from pathlib import Path

from tokmend.llama_cpp.align import align
from tokmend.llama_cpp.convert import convert
from tokmend.llama_cpp.quantize import TYPES
from tokmend.report.figures import count
from tokmend_api.cli.options import add_json
from tokmend_api.cli.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the GGUF file to make, or one to mend")
    add("--repo", required=True, metavar="DIR_OR_REPO", help="the repaired model")
    add("--converter", type=Path, metavar="DIR", help="a llama.cpp checkout; default: fetch one")
    add("--quantize", type=str.upper, choices=TYPES, help="quantise it, and measure the result")
    add("--base", metavar="ORIGINAL", help="the original to measure against; default: the report's")
    add("--corpus", action="append", default=[], metavar="SOURCE", help="more text to compare on")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if is_new := args.converter or args.quantize or not args.file.exists():
        found = convert(args.file, args.repo, args.converter, args.corpus, args.quantize, args.base)
    else:
        found = align(args.file, args.repo, args.corpus)
    if args.json:
        print(found.model_dump_json(indent=2))
        return 0
    if found.pre_tokenizer != found.pre_tokenizer_before:
        say(f"Set the pre-tokenizer to {found.pre_tokenizer}; it was {found.pre_tokenizer_before}.")
    elif found.scores_restored:
        say("Restored the order of the merges, which the converter had lost.")
    elif not is_new:
        say("The file needs no change.")
    say(f"llama.cpp gives the repo's ids: {count(found.tokens)} in {count(found.lines)} lines.")
    if found.composed_lines:
        say(
            f"{count(found.composed_lines)} lines were put in Unicode's NFC form first. The repo's "
            "tokenizer does that by itself; do it to the prompts that you give llama.cpp."
        )
    if found.sample:
        say(f"It writes: {found.sample}")
    for score in found.quantized:
        say(
            f"At {args.quantize}, its chrF at {score.skill} is {score.repaired:.1f}, and the "
            f"original's is {score.original:.1f}, on {score.sentences} sentences."
        )
    if args.quantize and not found.quantized:
        say("The quantised file was not measured: that needs a chat model that tokmend repaired.")
    if is_new:
        say(f"For Ollama: ollama create NAME -f {args.file.with_suffix('.Modelfile')}")
    return 0
