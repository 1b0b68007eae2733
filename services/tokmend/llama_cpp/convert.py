"""Make a GGUF file of a repaired model with llama.cpp's converter, and try it in llama.cpp."""

import sys
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import regex

from tokmend.corpus.read import check_sources, read_lines
from tokmend.errors import InputError
from tokmend.filenames import REPORT
from tokmend.llama_cpp import quantize, server, tokenize
from tokmend.llama_cpp.align import Alignment, align
from tokmend.llama_cpp.changes import pre_tokenizer_type
from tokmend.llama_cpp.converter import CONVERTER, fetch_converter
from tokmend.llama_cpp.header import read_header
from tokmend.llama_cpp.modelfile import modelfile
from tokmend.llama_cpp.programs import find_program, make_file
from tokmend.llama_cpp.staging import restoring, stage
from tokmend.report import Report
from tokmend.report.source import Source
from tokmend.scripts.target import resolve_target
from tokmend.source.chat_template import load_as_served
from tokmend.source.fetch import fetch_json
from tokmend.source.repaired import read_report, resolve_original
from tokmend.source.resolve import resolve
from tokmend.tokenizer.format.original import read_original

_DENSE = regex.compile(r"\d+_Dense/")
_SAMPLE_TOKENS = 32
_SENTENCE_BYTES = 40, 160


def convert(
    path: Path,
    repo: str,
    converter: Path | None = None,
    corpus: Sequence[str] = (),
    kind: str | None = None,
    base: str | None = None,
) -> Alignment:
    """The file, and a Modelfile beside it, appear only if every check passes.

    `converter` is the script or its checkout, and `kind` one of llama.cpp's quantised types.
    """
    script = converter / CONVERTER if converter and converter.is_dir() else converter
    if script and not script.is_file():
        message = f"there is no {script}; give a checkout of llama.cpp, or its {CONVERTER}"
        raise InputError("llama-cpp-missing", message)
    beside = path.with_suffix(".Modelfile")
    if path.exists() or beside.exists() or not path.absolute().parent.is_dir():
        message = f"{path} or its Modelfile exists, or its folder does not; give a new name"
        raise InputError("output-not-writable", message)
    check_sources(corpus)
    source = resolve(repo, need_weights=True)
    if any(_DENSE.match(name) for name in source.files):
        message = f"{repo} has Dense modules, which the file would lack"
        raise InputError("model-unsupported", f"{message}; serve it with sentence-transformers")
    pre_tokenizer_type(source, read_original(source))
    for program in (tokenize.PROGRAM, server.PROGRAM, *[quantize.PROGRAM] * bool(kind)):
        find_program(program)
    report = read_report(source) if kind and source.is_chat else None
    original = resolve_original(source, report, base) if report else None
    sentences = _sentences(report, corpus) if report else []
    chat = load_as_served(source)[1] if source.is_chat else None
    script = script or fetch_converter()
    with tempfile.TemporaryDirectory(prefix=".tokmend-", dir=path.absolute().parent) as name:
        made = _converted(source, script, Path(name, "repaired"))
        found = align(made, repo, corpus)
        if kind:
            made = quantize.quantize(made, kind, Path(name, "repaired.gguf"))
        if kind and original and sentences:
            whole = _converted(original, script, Path(name, "original"))
            _mend(whole, original)
            alike = quantize.quantize(whole, kind, Path(name, "original.gguf"))
            scores = quantize.compare(whole, alike, made, sentences)
            found = found.model_copy(update={"quantized": scores})
        if source.shape and source.shape.causal:
            prompt = _prompt(source)
            with server.serving(made) as client:
                sample = prompt + server.complete(client, prompt, _SAMPLE_TOKENS)
            found = found.model_copy(update={"sample": sample})
        made.replace(path)
    beside.write_text(modelfile(path.name, chat), "utf-8")
    return found


def _converted(source: Source, script: Path, scratch: Path) -> Path:
    # The converter names the model after its folder.
    folder, made = scratch / "model" / Path(source.model).name, scratch / "whole.gguf"
    tokenizer = read_original(source)
    hidden = stage(source, tokenizer, folder)
    command = [sys.executable, str(script.absolute()), str(folder), "--outfile", str(made)]
    make_file(script.name, command, made, "update llama.cpp, or serve with transformers")
    if hidden:
        header = read_header(made.rename(scratch / "hidden.gguf"))
        header.write_copy(made, restoring(header, tokenizer, hidden))
        header.path.unlink()
    return made


def _mend(path: Path, original: Source) -> None:
    """The converter's faults with an original's tokenizer must not count for its repair."""
    align(path, f"{original.model}@{original.revision}" if original.revision else original.model)


def _sentences(report: Report, corpus: Sequence[str]) -> list[str]:
    """Take sentences of the user's text, or else of the language's built-in sample."""
    target = resolve_target(",".join(report.diagnosis.scripts), report.diagnosis.language, True)
    lines = [line for each in corpus for line in read_lines(each)] or target.sample
    parts = (part for line in lines for part in regex.split(r"(?<=\p{STerm})\s*", line))
    least, most = _SENTENCE_BYTES
    own = (part for part in parts if len(part.encode()) >= least and target.is_language_of(part))
    cut = (part.encode()[:most].decode(errors="ignore") for part in own)
    return [*dict.fromkeys(islice(cut, quantize.SENTENCES))]


def _prompt(source: Source) -> str:
    """Take the opening that the repaired model went on from in its evaluation."""
    samples = (fetch_json(source, REPORT).get("evaluation") or {}).get("samples")
    return str(samples[0]["prompt"]) if samples else "The"
