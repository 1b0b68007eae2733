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
from tokmend_api.cli import COMMANDS, main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN = {
    "README": ["sh", "sh"],
    "deciding": ["sh", "sh"],
    "repairing": ["sh", "sh"],
    "evaluation": ["sh"],
    "teams": ["sh"],
    "python-api": ["python", "python"],
    "batches": ["sh", "sh"],  # In test_organisation.py.
    "http-api": ["sh", "sh"],  # In test_serve.py.
    "runtimes": ["sh"],  # In tests/llama_cpp/test_align.py.
}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    return "".join(examples(f"docs/{page}.md", "sh"))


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


def test_the_readme(run):
    assert re.search("marks-split.*In all", run(examples("README.md", "sh")[0]), re.DOTALL)


def test_deciding(run):
    printed = run(commands("deciding"))
    assert re.search("Paid back in month.*marks-split", printed, re.DOTALL)


def test_repairing_and_judging(run, hub, tmp_path):
    hub.add_model("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path / "tiny")
    assert "Weights match" in run(commands("repairing") + commands("evaluation"))
    written = ("trial/model.safetensors", "trial-instruct/model.safetensors", "report.xml")
    assert all((tmp_path / name).exists() for name in written)


def test_the_examples_that_need_a_daemon(run, hub, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(examples("docs/python-api.md", "python")))
    (tmp_path / "token.txt").write_text("hf_" + "a" * 34)
    with Daemon(tmp_path / "daemon", hub, api_keys="operator") as daemon:
        address = {"TOKMEND_URL": daemon.url, "TOKMEND_API_KEY": daemon.api_key}
        assert "SmolLM2-135M" in run(examples("README.md", "sh")[1], **address)
        assert "acme-search" in run(commands("teams"), **address)
        printed = run("python example.py", **address)
    assert all(part in printed for part in ("tokens became", "Ids stay kept"))
    assert (tmp_path / "downloaded/tokenizer.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_example_is_run_or_marked_as_not_run(page):
    blocks = re.findall(r"```(\w*)\n(.*?```\n*[^\n]*)", page.read_text("utf-8"), re.DOTALL)
    unmarked = [kind for kind, text in blocks if kind != "json" and "not run" not in text]
    assert unmarked == RUN.get(page.stem, [])


def test_each_command_and_option_that_is_named_exists(capsys):
    def help_of(*command):
        with pytest.raises(SystemExit) as stop:
            main([*command, "--help"])
        assert stop.value.code == 0, command
        return capsys.readouterr().out

    manual = "\n".join(page.read_text("utf-8") for page in PAGES if page.stem != "benchmarks")
    groups = "jobs|batch|watch|teams|uploads"
    named = re.findall(rf"`tokmend ((?:{groups}) [a-z][a-z-]+|[a-z]+)(?=[` ])", manual)
    helps = "".join(help_of(*command.split()) for command in {*named, *COMMANDS, "teams set"})
    helps += help_of("batch", "submit")
    options = set(re.findall(r"`(--[a-z-]+)", manual))
    assert options - set(re.findall(r"--[a-z-]+", helps)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
