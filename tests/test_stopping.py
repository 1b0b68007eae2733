"""A repair says what it will take, and one that is stopped goes on from where it was."""

import errno
import json
import os
import signal
from contextlib import contextmanager

import pytest
from huggingface_hub import constants, scan_cache_dir

from tests.support.repairs import made_up_text
from tests.support.tiny_models import tiny_model
from tokmend import InputError
from tokmend.local import run_job
from tokmend.model.config import TrainConfig
from tokmend.model.data import sources
from tokmend.model.presets import PRESETS
from tokmend.progress import silent
from tokmend.request import JobRequest
from tokmend_api.cli import main


@pytest.fixture(scope="module")
def request_(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopping")
    (folder / "ne.txt").write_text(made_up_text("ne", 600))
    model, corpus = str(tiny_model(folder / "model", "llama")), (str(folder / "ne.txt"),)
    return JobRequest(model=model, script="deva", corpus=corpus, budget_tokens=8000)


@pytest.fixture
def teacher(monkeypatch):
    monkeypatch.setattr(TrainConfig, "of", lambda _: TrainConfig(has_teacher=True, int8=False))


def command(request, out):
    given = "--corpus", request.corpus[0], "--budget-tokens", str(request.budget_tokens)
    return ["repair", request.model, request.script, *given, "--out", str(out)]


def test_a_repair_is_stopped_in_each_stage_and_the_same_command_finishes_it(
    request_, teacher, tmp_path, monkeypatch, capsys
):
    def full_disk():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    stops = [
        ("diagnose: learning merges", lambda: signal.raise_signal(signal.SIGINT), 130),
        ("rebuild: checking the promises", full_disk, 1),
        ("initialize: searching", lambda: signal.raise_signal(signal.SIGTERM), 143),
        ("calibrate", full_disk, 1),
        ("evaluate: chatting", lambda: signal.raise_signal(signal.SIGINT), 130),
        ("publish", full_disk, 1),
        ("never", None, None),
    ]
    runs, out = [], tmp_path / "out"
    for step, stop, status in stops:
        runs.append(seen := set())

        @contextmanager
        def bars(step=step, stop=stop, seen=seen):
            def watch(stage):
                def progress(name, fraction, **metrics):
                    seen.add((stage, name))
                    if f"{stage}: {name}".startswith(step):
                        stop()

                return progress

            yield watch

        monkeypatch.setattr("tokmend_api.cli.repair.progress_bars", bars)
        found = main(command(request_, out))
        if stop:
            assert found == status
            assert "the same command goes on" in capsys.readouterr().err
        if step.endswith("searching"):
            with pytest.raises(InputError, match="stopped, with other options"):
                run_job(request_.model_copy(update={"seed": 1}), out)
    assert ("initialize", "training") in runs[2] - runs[3]
    assert {stage for stage, _ in runs[-1]} == {"publish"}
    assert not list(out.glob(".*"))

    whole = run_job(request_, tmp_path / "whole").report
    report = json.loads((out / "report.json").read_text())
    assert report["initialization"]["distillation"]["steps"] > 0
    assert report["initialization"]["distillation"]["tried"] == [
        each.model_dump() for each in whole.initialization.distillation.tried
    ]


def test_a_step_that_runs_out_of_memory_is_taken_in_smaller_batches(
    request_, teacher, tmp_path, monkeypatch
):
    usual, draw, sizes = PRESETS["cpu"], sources._windows, []

    def short_of_memory(material, around, count, rng):
        sizes.append(count)
        if count > usual.windows / 4 and material.preset.windows == count:
            raise RuntimeError("CUDA out of memory")
        return draw(material, around, count, rng)

    monkeypatch.setattr(sources, "_windows", short_of_memory)
    report = run_job(request_, tmp_path / "out", lambda _: silent).report
    assert sizes[:3] == [usual.windows, usual.windows / 2, usual.windows / 4]
    assert report.calibration.steps > 0
    assert PRESETS["cpu"] == usual


def test_a_dry_run_downloads_no_weights_and_refuses_what_cannot_fit(
    request_, hub, tmp_path, capsys, monkeypatch
):
    hub.add_model("acme/tiny", request_.model)
    asked = [*command(request_.model_copy(update={"model": "acme/tiny"}), tmp_path / "out")]
    assert main([*asked, "--dry-run"]) == 0
    assert "Memory" in capsys.readouterr().out
    monkeypatch.setattr("tokmend.model.machine._memory", lambda: 1000)
    for more in (["--dry-run"], []):
        assert main([*asked, *more]) == 2
        assert "a model of under" in capsys.readouterr().err
    [repo] = scan_cache_dir(constants.HF_HUB_CACHE).repos
    names = {file.file_name for revision in repo.revisions for file in revision.files}
    assert "config.json" in names and "model.safetensors" not in names
    assert not any(tmp_path.iterdir())
