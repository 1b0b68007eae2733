"""Find and run llama.cpp's programs."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tokmend.errors import InputError, TokmendError


def find_program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise InputError(
        "llama-cpp-missing",
        f"{name} is not on PATH; add your llama.cpp build's bin folder, or install it with "
        "`brew install llama.cpp` or `conda install -c conda-forge llama.cpp`",
    )


def run_program(
    name: str, model: Path, options: Sequence[str], text: str = ""
) -> subprocess.CompletedProcess[bytes]:
    command = [find_program(name), "--model", str(model.absolute()), *options]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    if done.returncode == 0:
        return done
    raise failure(name, model, done.stderr, done.returncode)


def failure(name: str, model: Path, log: bytes, status: int) -> TokmendError:
    lines = log.decode(errors="backslashreplace").splitlines()
    cause = next((line for line in lines if "error" in line.lower()), f"status {status}")
    return TokmendError(
        "llama-cpp-failed",
        f"{name} cannot use {model.name} ({cause.strip()[:200]}); "
        "update llama.cpp, or convert the model again",
    )


def make_file(name: str, command: Sequence[str], out: Path, way_out: str) -> Path:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode or not out.exists():
        cause = done.stderr.strip().rpartition("\n")[2][:300]
        raise TokmendError("llama-cpp-failed", f"{name} failed ({cause}); {way_out}")
    return out
