"""Choose the files that a push uploads from a repair's folder."""

from pathlib import Path

from tokmend.filenames import REPORT
from tokmend.publish.card import render_card
from tokmend.publish.folder import files_in, write_views
from tokmend.publish.licence import find_terms
from tokmend.publish.public import public_report
from tokmend.report import Report
from tokmend.report.html import CHART
from tokmend.source.metadata import CARD, read_metadata


def outgoing_files(folder: Path, scratch: Path) -> dict[str, Path]:
    """Return the job's own files, with public views of its report that are written to `scratch`."""
    own, found = Report.read(folder / REPORT), files_in(folder)
    public = public_report(own)
    write_views(scratch, public, found)
    if own.files:
        return {name: found[name] for name in own.files if name in found} | files_in(scratch)
    # A stored repair that lists no files has a card that was made from its whole report.
    card = render_card(
        public,
        source_metadata=read_metadata(folder),
        terms=find_terms(folder),
        left_out={},
        chart=CHART if (scratch / CHART).exists() else None,
    )
    (scratch / CARD).write_text(card, encoding="utf-8")
    return found | files_in(scratch)
