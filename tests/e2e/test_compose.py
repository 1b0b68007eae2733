import json
import os
import shlex
import subprocess

import pytest

from tests.support.daemon import program
from tests.support.shared import ROOT
from tokmend.settings import Settings
from tokmend_api.cli import _parser


def services(*options):
    command = [program("docker-compose"), *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]


def test_only_the_gpu_profile_reserves_gpus_and_it_has_no_trainer_on_the_cpu():
    plain, gpu = services(), services("--profile", "gpu")
    assert set(plain) == {"redis", "api", "cpu-worker", "gpu-worker-on-cpu"}
    assert set(gpu) == {"redis", "api", "cpu-worker", "gpu-worker"}
    assert not any(service.get("deploy") for service in plain.values())
    [device] = gpu["gpu-worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert int(gpu["gpu-worker"]["shm_size"]) >= 2**30


def test_a_trainer_on_the_cpu_ends_for_good_once_the_gpu_worker_is_up(tmp_path):
    trainer, gpu = services()["gpu-worker-on-cpu"], services("--profile", "gpu")["gpu-worker"]
    [alias] = gpu["networks"]["default"]["aliases"]
    programs = {
        "getent": f'test "$2" = {alias} -a -e started',
        "sleep": "exec /bin/sleep 0.01",
        "tokmend": 'trap "exit 0" TERM; echo "$@" >started; while true; do sleep; done',
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    command = [word.replace("$$", "$") for word in trainer["entrypoint"][2:] + trainer["command"]]
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run(command, cwd=tmp_path, env=path, check=True, timeout=60)
    assert (tmp_path / "started").read_text() == "worker --queue gpu\n"
    assert trainer["restart"] == "on-failure"


@pytest.mark.parametrize("name", ["api", "cpu-worker", "gpu-worker"])
def test_each_part_uses_real_commands_and_settings(name):
    service = services("--profile", "gpu")[name]
    check = service["healthcheck"]["test"]
    for command in [service["command"], *([check[2:]] if check[1] == "tokmend" else [])]:
        assert _parser(command[0]).parse_args(command).run
    known = {f"TOKMEND_{field.upper()}" for field in Settings.model_fields} | {"HF_TOKEN"}
    assert set(service["environment"]) <= known
    assert "/data" in [volume["target"] for volume in service["volumes"]]


def test_every_setting_of_the_daemon_reaches_each_part(tmp_path):
    own = {"data_dir", "host", "port", "url", "api_key", "api_keys"}
    given = {f"TOKMEND_{name.upper()}": name for name in Settings.model_fields.keys() - own}
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in given.items()))
    found = services("--env-file", tmp_path / ".env", "--profile", "gpu")
    for name in ("api", "cpu-worker", "gpu-worker"):
        assert given.items() <= found[name]["environment"].items()


def test_the_image_copies_only_what_exists_and_is_not_ignored():
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    copied = {name for line in lines if line.startswith("COPY") for name in shlex.split(line)[1:-1]}
    ignored = (ROOT / ".dockerignore").read_text().split()
    assert copied == {line[1:] for line in ignored if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
