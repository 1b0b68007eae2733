"""Following a course on several GPUs. This module is also the program of each process."""

import json
import os
import pickle
import select
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import torch
from accelerate import PartialState

from tokmend.errors import TokmendError
from tokmend.model.course import Course, Trained
from tokmend.model.device import Device
from tokmend.model.snapshot import Snapshot
from tokmend.model.team import Team
from tokmend.progress import Progress, silent

_COURSE, _MEETING = "course.pickle", "meeting"
_REPORT = "tokmend-progress "


def follow(course: Course, snapshot: Snapshot, progress: Progress) -> Trained:
    """A team leaves its last snapshot, from which this process resumes with nothing left to do."""
    size = course.inputs.processes or torch.cuda.device_count()
    if size > 1 and course.inputs.texts.real_text:
        Device.best().release_memory()
        _run_team(course, snapshot.path, size, progress)
    return course.follow(snapshot, Team(), progress)


def _run_team(course: Course, snapshot: Path, size: int, progress: Progress) -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder, _COURSE).write_bytes(pickle.dumps((course, snapshot)))
        members = []
        for rank in range(size):
            place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
            place["OMP_NUM_THREADS"] = max(1, torch.get_num_threads() // size)
            member = subprocess.Popen(
                [sys.executable, "-m", __name__, folder],
                env=os.environ | {name: str(value) for name, value in place.items()},
                stdout=subprocess.DEVNULL if rank else subprocess.PIPE,
                bufsize=0,
            )
            members.append(stack.enter_context(member))
            stack.callback(member.kill)
        _watch(members, progress)


def _watch(members: list[subprocess.Popen[bytes]], progress: Progress) -> None:
    """The others would wait for a dead member, so the first failure ends them all."""
    reports = members[0].stdout
    assert reports is not None
    while (codes := [member.poll() for member in members]) != [0] * len(members):
        if failure := next(filter(None, codes), None):
            message = f"a training process ended with status {failure}; its log has the cause"
            raise TokmendError("training-failed", message)
        if select.select([reports], [], [], 0.2)[0]:
            line = reports.readline().decode(errors="replace")
            if line.startswith(_REPORT):
                step, fraction, metrics = json.loads(line.removeprefix(_REPORT))
                progress(step, fraction, **metrics)


def _report(step: str, fraction: float, /, **metrics: float) -> None:
    """Fails once the parent is gone, which ends the team."""
    print(_REPORT + json.dumps([step, fraction, metrics]), flush=True)


def _take_part(folder: Path) -> None:
    course, snapshot = pickle.loads((folder / _COURSE).read_bytes())
    team = Team(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    on_cpu = not torch.cuda.is_available()
    backend, meeting = "gloo" if on_cpu else "nccl", (folder / _MEETING).as_uri()
    torch.distributed.init_process_group(backend, meeting, world_size=team.size, rank=team.rank)
    state = PartialState(cpu=on_cpu)
    course.follow(Snapshot(snapshot), team, _report if team.leads else silent)
    state.destroy_process_group()


if __name__ == "__main__":
    _take_part(Path(sys.argv[1]))
