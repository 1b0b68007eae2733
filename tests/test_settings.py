import re
from pathlib import Path

import pytest

from tokmend.errors import InputError
from tokmend.settings import Settings


def test_flags_win_over_variables_and_lists_are_split(monkeypatch, tmp_path):
    monkeypatch.setenv("TOKMEND_PORT", "1")
    monkeypatch.setenv("TOKMEND_API_KEYS", "one, two,")
    monkeypatch.setenv("TOKMEND_ALLOWED_ROOTS", f"{tmp_path}/a/../b")
    monkeypatch.setenv("TOKMEND_ARTIFACT_DAYS", "")
    settings = Settings.load(port=2, host=None)
    assert (settings.port, settings.host, settings.artifact_days) == (2, "127.0.0.1", None)
    assert [key.get_secret_value() for key in settings.api_keys] == ["one", "two"]
    assert settings.allowed_roots == (tmp_path / "b",)
    assert settings.data_dir == Path.home().resolve() / ".local/share/tokmend"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "eighty"),
        ("REDIS_URL", "http://me:hunter2@host"),
        ("REDIS_URL", "redis://me:hunter2@host:port"),
        ("WEBHOOK_SECRET", "hunter2"),
        ("SECRET_KEY", "hunter2"),
        ("LEASE_SECONDS", "inf"),
    ],
)
def test_a_bad_setting_is_named_but_not_repeated(monkeypatch, name, value):
    monkeypatch.setenv(f"TOKMEND_{name}", value)
    with pytest.raises(InputError, match=f"^TOKMEND_{name} is not valid") as refusal:
        Settings.load()
    assert "hunter2" not in str(refusal.value)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[1] / "docs/deployment.md").read_text()
    listed = re.findall(r"^\| `TOKMEND_(\w+)`", manual, re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)
