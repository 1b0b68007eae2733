"""Choose the files that a push uploads from a repair's folder."""

import json
from pathlib import Path

from tokmend.filenames import REPORT
from tokmend.publish.card import render_card
from tokmend.publish.folder import files_in, write_views
from tokmend.publish.licence import find_terms
from tokmend.publish.public import public_report
from tokmend.report import Report
from tokmend.report.html import CHART
from tokmend.source.metadata import CARD, read_metadata

_ADAPTER, _BASE = "adapter_config.json", "base_model_name_or_path"


def outgoing_files(folder: Path, scratch: Path) -> dict[str, Path]:
    """Return the job's own files, with public views of its report that are written to `scratch`."""
    own, found = Report.read(folder / REPORT), files_in(folder)
    public = public_report(own)
    write_views(scratch, public, found)
    if _ADAPTER in found:
        _write_without_path(found[_ADAPTER], scratch / _ADAPTER)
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


def _write_without_path(config: Path, out: Path) -> None:
    """An adapter's base can be a folder of the user's, which goes by its last part."""
    settings = json.loads(config.read_bytes())
    if (base := Path(settings.get(_BASE) or "")).is_absolute():
        out.write_text(json.dumps(settings | {_BASE: base.name}, indent=2), encoding="utf-8")
