"""Assemble the output repo as a folder."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from tokmend.filenames import NEW_TOKENS, REPORT
from tokmend.publish.card import render_card
from tokmend.publish.carry import carry_over
from tokmend.publish.id_lists import respell_id_lists
from tokmend.publish.licence import find_terms, write_notice
from tokmend.publish.public import public_report
from tokmend.publish.redact import redact
from tokmend.report import Report
from tokmend.report.html import CHART, REPORT_HTML, report_files
from tokmend.report.tokenizer import NewTokens
from tokmend.source.metadata import CARD, read_metadata


def assemble(
    out: Path,
    *,
    report: Report,
    source_files: Path,
    tokenizer: Path,
    checkpoint: Path | None,
    excluded: Sequence[str] = (),
) -> None:
    """Fill an empty folder with the finished files, what they need of the source's, and a card.

    The card is public from the start. The report beside it is the user's own, with samples.
    """
    out.mkdir(parents=True, exist_ok=True)
    finished = (files_in(checkpoint) if checkpoint else {}) | files_in(tokenizer)
    generated = {CARD, REPORT, REPORT_HTML, CHART}
    for name in finished.keys() - generated:
        _link(finished[name], out / name)
    left_out = carry_over(report, source_files, out, written=generated | finished.keys())
    if NEW_TOKENS in finished:
        tokens = NewTokens.read(finished[NEW_TOKENS]).tokens
        respell_id_lists(out / "generation_config.json", tokens)
    metadata, terms = read_metadata(source_files), find_terms(source_files)
    write_notice(out, terms)
    files = tuple(sorted({*files_in(out), CARD}))
    report = redact(report, excluded).model_copy(update={"files": files})
    write_views(out, report, finished)
    card = render_card(
        public_report(report),
        source_metadata=metadata,
        terms=terms,
        left_out=left_out,
        chart=CHART if (out / CHART).exists() else None,
    )
    (out / CARD).write_text(card, encoding="utf-8")


def write_views(out: Path, report: Report, files: Mapping[str, Path]) -> None:
    """Write report.json, and the page and chart that show it. `files` are the repair's others."""
    report.write(out / REPORT)
    new_tokens = files[NEW_TOKENS].read_bytes() if NEW_TOKENS in files else None
    for name, text in report_files(report, new_tokens).items():
        (out / name).write_text(text, encoding="utf-8")


def files_in(folder: Path) -> dict[str, Path]:
    """Return every visible file under a folder, by its name in a repo."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: path for name, path in named.items() if "/." not in f"/{name}"}


def _link(original: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(original.resolve(), link)
    except OSError:  # Another file system, or one without hard links.
        shutil.copyfile(original, link)
