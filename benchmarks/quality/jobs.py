"""Repair jobs whose stages stay on the disk, so that none is run twice."""

import hashlib
import multiprocessing
import resource
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.rebuild.texts import ROOT, SHARED
from tokmend import pipeline
from tokmend.filenames import REPO
from tokmend.model.config import TrainConfig
from tokmend.model.inputs import ModelInputs
from tokmend.progress import silent
from tokmend.request import JobRequest, Mode
from tokmend.stage import StageName, Workspace
from tokmend.stages.artifacts import TokenizerArtifacts
from tokmend.stages.weights import model_inputs

CACHE = ROOT / ".cache" / "quality"
SMALL = "HuggingFaceTB/SmolLM2-135M"
LANGUAGES = {
    "ne": ("Devanagari", "nep"),
    "th": ("Thai", "tha"),
    "ta": ("Tamil", "tam"),
    "bn": ("Bengali", "ben"),
    "pl": ("Latin", "pol"),
    "ko": ("Hangul", "kor"),
    "ja": ("Han,Hiragana,Katakana", "jpn"),
    "hi": ("Devanagari", "hin"),
}
"""Each training text's script, and its name in NTREX."""

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Job:
    language: str = "ne"
    model: str = SMALL
    seconds: int | None = 600
    seed: int = 0
    new_tokens: int | None = None
    mode: Mode = "full"
    resumed: "Job | None" = None

    @property
    def request(self) -> JobRequest:
        return JobRequest(
            model=self.model,
            script=LANGUAGES[self.language][0],
            language=self.language,
            corpus=(str(SHARED / "data" / "train" / f"{self.language}.txt.gz"),),
            replay=(str(SHARED / "data" / "train" / "en.txt.gz"),),
            budget_seconds=self.seconds,
            seed=self.seed,
            new_tokens=self.new_tokens,
            mode=self.mode,
            resume=str(self.resumed.folder / "publish" / REPO) if self.resumed else None,
        )

    @property
    def folder(self) -> Path:
        name = Path(self.model).name, self.language, self.seconds, self.seed, self.new_tokens
        config = digest(TrainConfig().model_dump_json())
        return CACHE / "-".join(map(str, (*name, "resumed" if self.resumed else self.mode, config)))

    def through(self, last: StageName) -> Path:
        """The folder of a stage, which is run first if need be, as are those before it."""
        if not (self.folder / last).exists():
            apart(self.run_through, last)
        return self.folder / last

    @property
    def rebuilt(self) -> Path:
        """This folder has the final tokenizer."""
        return TokenizerArtifacts(self._workspace(self.through("initialize"))).rebuilt

    def peak_bytes(self) -> int:
        """The most memory that any stage so far took."""
        return max(int(path.read_text()) for path in self.folder.glob("*.peak"))

    @contextmanager
    def inputs(self, stage: StageName = "initialize") -> Iterator[ModelInputs]:
        """These have the tokenizer as it stood after that stage."""
        folder = self.through(stage)
        artifacts = TokenizerArtifacts(
            self._workspace(folder), folder if stage == "rebuild" else None
        )
        with model_inputs(artifacts) as inputs:
            yield inputs

    def _workspace(self, out: Path) -> Workspace:
        artifacts, checkpoints = self.folder.joinpath, self.folder / "checkpoints"
        checkpoints.mkdir(parents=True, exist_ok=True)
        return Workspace("benchmark", self.request, str, artifacts, out, checkpoints, silent)

    def run_through(self, last: StageName) -> None:
        """In one process, as `tokmend repair` does."""
        if self.resumed:
            self.resumed.through("publish")
        for stage in pipeline.stages_for(self.request):
            if not (self.folder / stage.name).exists():
                print(f"{self.folder.name}: {stage.name}", file=sys.stderr)
                out = self.folder / "unfinished"
                shutil.rmtree(out, ignore_errors=True)
                out.mkdir(parents=True)
                stage.run(self._workspace(out))
                (self.folder / f"{stage.name}.peak").write_text(str(own_peak_bytes()))
                out.rename(self.folder / stage.name)
                shutil.rmtree(self.folder / "checkpoints")
            if stage.name == last:
                return


def apart(work: Callable[..., _Result], *arguments: Any) -> _Result:
    """In a new process, which has its own peak memory and allocator settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def own_peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
