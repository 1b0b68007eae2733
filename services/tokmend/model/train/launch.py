"""Training on several GPUs through torchrun. This module is also the program of each process."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Protocol

import torch
from torch import distributed

from tokmend.errors import TransientError
from tokmend.model.device import best_device, release_memory
from tokmend.model.inputs import ModelInputs
from tokmend.model.train.distributed import World
from tokmend.model.train.job import TrainJob, TrainResult
from tokmend.model.train.snapshot import Snapshot
from tokmend.progress import Progress, silent

_REPORT = "tokmend-progress "


class Shared(Protocol):
    """This is pickled, and run by each process."""

    def run(self, snapshot: Snapshot, world: World, progress: Progress) -> object: ...


def process_count(inputs: ModelInputs) -> int:
    return (inputs.processes or torch.cuda.device_count()) if inputs.texts.real_text else 1


def launch(job: TrainJob, snapshot: Snapshot, progress: Progress) -> TrainResult:
    """Several processes leave a snapshot, from which this one resumes with nothing left to do."""
    if process_count(job.inputs) > 1:
        torchrun(job, job.inputs, snapshot, progress)
    return job.run(snapshot, World(), progress)


def torchrun(job: Shared, inputs: ModelInputs, snapshot: Snapshot, progress: Progress) -> None:
    release_memory(best_device())
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps((job, snapshot.path)))
        _torchrun(process_count(inputs), file.name, progress)


def _torchrun(size: int, job_file: str, progress: Progress) -> None:
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={size}"]
    command += ["--standalone", "--local-addr=127.0.0.1", "-m", __name__, job_file]
    threads = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // size))}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | threads, stdin=pipe, stdout=pipe) as launcher:
        for line in launcher.stdout or ():
            if line.startswith(_REPORT.encode()):
                step, fraction, metrics = json.loads(line[len(_REPORT) :])
                progress(step, fraction, **metrics)
    if launcher.returncode:
        message = "a training process failed, for a cause that is in the log; try again to go on"
        raise TransientError("training-failed", message)


def _report(step: str, fraction: float, /, **metrics: float) -> None:
    print(_REPORT + json.dumps([step, fraction, metrics]), flush=True)


def _exit_with_parent() -> None:
    """torchrun starts each process in a session of its own, which a killed stage cannot end."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    own_job, path = pickle.loads(Path(sys.argv[1]).read_bytes())
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    world = World(distributed.get_rank(), distributed.get_world_size())
    own_job.run(Snapshot(path), world, silent if world.rank else _report)
    distributed.destroy_process_group()
