"""Render templates as answers that a browser is told to confine."""

from functools import cache

import jinja2
from fastapi.responses import HTMLResponse

from tokmend import estimate
from tokmend.jobs.backend import JOB_ID, Backend
from tokmend.jobs.job import FINISHED
from tokmend.report import html
from tokmend_api.http.page import naming
from tokmend_api.http.page.plain_words import in_plain_words

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def render(template: str, backend: Backend | None = None, **values: object) -> HTMLResponse:
    """With a `backend`, ids and flags in the view's prose are replaced by their names."""
    page = _templates().get_template(f"{template}.html.jinja").render(values, FINISHED=FINISHED)
    page = in_plain_words(page, backend) if backend else page
    return HTMLResponse(page, headers=HEADERS | {"Cache-Control": "no-store"})


@cache
def _templates() -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(__package__), jinja2.PackageLoader(html.__name__)]
    environment = html.templates().overlay(loader=jinja2.ChoiceLoader(loaders))
    environment.globals = {**environment.globals, "naming": naming, "estimate": estimate}
    environment.tests = {**environment.tests, "job_id": JOB_ID.fullmatch}
    return environment
