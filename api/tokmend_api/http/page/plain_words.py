"""A report is worded for the command line. Here files, jobs and options get the page's names."""

import re
from functools import cache, partial
from html import escape

from tokmend.jobs import uploads
from tokmend.jobs.backend import JOB_ID, Backend
from tokmend.jobs.errors import NotFoundError
from tokmend.request import JobRequest
from tokmend_api.http.page import forms, naming

# Templates escape `<` and `>` in all text, so each one here belongs to a tag.
_PART = re.compile(
    r"(?P<command><pre>.*?</pre>)"
    r"|<(?P<tag>code|script|textarea|svg)\b.*?</(?P=tag)>"
    r'|<p (?:dir=|class="word").*?</p>|<div class="cut".*?</div>'  # These hold users' own text.
    r"|<[^>]*>"
    r"|(?P<prose>[^<]+)",
    re.DOTALL,
)
_UPLOAD = re.compile(rf"{uploads.PREFIX}corpus_[0-9a-f]{{24}}")
_FLAG = re.compile(r"(?<![\w/-])--([a-z][a-z-]+)")
_JARGON = {
    re.compile(r"(?<![\w/.-])lexicon(?![\w/-]|\.\w)"): "built-in word list",
    re.compile(r" or ISO 15924 codes"): "",
    re.compile(r"^Redo$"): "Update elsewhere",
}


def in_plain_words(html: str, backend: Backend) -> str:
    fields = forms.form_of(JobRequest).fields
    file_name = cache(partial(_file_name, backend))

    def label(flag: re.Match[str]) -> str:
        field = fields.get(flag[1].replace("-", "_"))
        return f"“{field.label}”" if field else flag[0]

    def reworded(part: re.Match[str]) -> str:
        if not (part["prose"] or part["command"]):
            return part[0]
        text = part[0]
        if part["prose"]:
            for jargon, plain in _JARGON.items():
                text = jargon.sub(plain, text)
            text = _FLAG.sub(label, text)
            text = JOB_ID.sub(lambda job: escape(naming.job(backend, job[0])), text)
        return _UPLOAD.sub(lambda upload: escape(file_name(upload[0])), text)

    return _PART.sub(reworded, html)


def _file_name(backend: Backend, source: str) -> str:
    try:
        return backend.uploads.get(uploads.id_of(source)).name
    except NotFoundError:
        return "(a deleted upload)"
