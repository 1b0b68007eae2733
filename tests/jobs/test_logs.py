import json
import logging

import pytest

from tests.support.hub import TOKEN
from tokmend.errors import TokmendError
from tokmend.jobs.job import Failure
from tokmend.jobs.logs import JsonFormatter
from tokmend.jobs.redact import redact


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (f"token={TOKEN}&a", "token=[redacted]&a"),
        (f"repo_{TOKEN}", "repo_[redacted]"),
        ("Authorization: Bearer abc.def-123", "Authorization: Bearer [redacted]"),
        ("redis://:pw@host:6379/0", "redis://[redacted]@host:6379/0"),
        ("it sent an odd-shaped-token", "it sent an [redacted]"),
        ("hf://datasets/a/b@main hf_hub_download", "hf://datasets/a/b@main hf_hub_download"),
    ],
)
def test_credentials_are_cut_from_failures(monkeypatch, text, clean):
    monkeypatch.setenv("HF_TOKEN", "odd-shaped-token")
    assert redact(text) == Failure.of(TokmendError("code", text)).message == clean


def test_a_log_line_is_one_json_object_with_the_job_and_no_token():
    error = ValueError(TOKEN)
    fields = {
        "msg": f"two\n\u2028lines {TOKEN}",
        "job_id": "job_1",
        "levelname": "ERROR",
        "name": "a",
    }
    record = logging.makeLogRecord(fields | {"exc_info": (ValueError, error, None)})
    [line] = JsonFormatter().format(record).splitlines()
    entry = json.loads(line)
    assert (entry["job_id"], entry["message"]) == ("job_1", "two\n\u2028lines [redacted]")
    assert entry["traceback"] == "ValueError: [redacted]"
