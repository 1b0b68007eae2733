"""The same templates make the web page's report and an HTML file that stands alone."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2
import orjson
from markupsafe import Markup

from tokmend.report import (
    Report,
    assessment_tables,
    bill_tables,
    corpus_tables,
    diagnosis_tables,
    figures,
    tables,
    teaching,
    wording,
)
from tokmend.report.html import charts, chips
from tokmend.report.opening import opening

REPORT_HTML = "report.html"
CHART = "saving.svg"
STATIC = Path(__file__).parent / "static"


def report_files(report: Report, new_tokens: bytes | None) -> dict[str, str]:
    """Return the files that a report adds to a repo. `new_tokens` is new_tokens.json."""
    style, script = ((STATIC / name).read_text("utf-8") for name in ("report.css", "tokens.js"))
    policy = f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}"
    document = templates().get_template("document.html.jinja")
    files = {
        REPORT_HTML: document.render(
            report=report,
            opening=opening(report),
            tokens=token_rows(new_tokens),
            style=Markup(style),
            script=Markup(script),
            policy=f"{policy}; img-src data:",
        )
    }
    if chart := charts.saving_chart(report.diagnosis, report.rebuild):
        files[CHART] = chart
    return files


def token_rows(new_tokens: bytes | None) -> Markup:
    """Shorten new_tokens.json to rows, in JSON that cannot end the script element around it."""
    tokens = orjson.loads(new_tokens)["tokens"] if new_tokens else []
    rows = [(t["id"], t["text"], t["kind"], t["count"], len(t["old_ids"])) for t in tokens]
    return Markup(orjson.dumps(rows).replace(b"<", b"\\u003c").decode() if rows else "")


@cache
def templates() -> jinja2.Environment:
    """Every value is escaped unless it is `Markup`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    views = (
        figures,
        wording,
        tables,
        teaching,
        assessment_tables,
        bill_tables,
        corpus_tables,
        diagnosis_tables,
        charts,
        chips,
    )
    environment.globals.update({view.__name__.rpartition(".")[2]: view for view in views})
    return environment


def _allowed(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
