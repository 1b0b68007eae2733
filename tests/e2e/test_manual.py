"""The manual's examples, with a tiny model under the real one's name."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.repairs import made_up_text
from tests.support.shared import ROOT
from tests.support.tiny_models import tiny_model

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def run(hub, tmp_path):
    hub.add_model("HuggingFaceTB/SmolLM2-135M", tiny_model(tmp_path / "tiny", "llama"))
    (tmp_path / "nepali.txt").write_text(made_up_text("ne"), encoding="utf-8")

    def run(script, **variables):
        exports = {"PATH": f"{Path(sys.executable).parent}:$PATH", **variables}
        lines = [*(f'export {name}="{value}"' for name, value in exports.items()), script]
        command = ["bash", "-ec", "\n".join(lines)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_readme(run, hub, tmp_path):
    local, batch = examples("README.md", "sh")
    assert re.search("marks-split.*In all", run(local), re.DOTALL)
    with Daemon(tmp_path / "daemon", hub) as daemon:
        assert "SmolLM2-135M" in run(batch, TOKMEND_URL=daemon.url)


def test_repairing_one_model(run, tmp_path):
    assert "Weights match" in run("\n".join(examples("docs/repairing.md", "sh")))
    assert (tmp_path / "trial/model.safetensors").exists()


def test_the_cost(run):
    assert "Paid back in month" in run("\n".join(examples("docs/cost.md", "sh")))


def test_the_python_api(run, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(examples("docs/python-api.md", "python")))
    printed = run("python example.py")
    assert all(part in printed for part in ("tokens became", "Ids stay kept", "unknown-script"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
