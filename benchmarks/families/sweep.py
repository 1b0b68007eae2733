"""One model type from building to checking."""

import shutil
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from unittest import mock

import tokmend
from benchmarks.families.build import build, class_name
from benchmarks.families.check import faults
from tests.support.repairs import made_up_text
from tests.support.tiny_models import ENGLISH
from tokmend.filenames import REPO
from tokmend.model.presets import PRESETS
from tokmend.pipeline import STAGES
from tokmend.progress import silent
from tokmend.request import JobRequest
from tokmend.stage import Workspace

# The sweep asks whether a family works, not how well, so every stage does little.
_BRIEF = replace(
    PRESETS["cpu"],
    row_tokens=32,
    replay_tokens=32,
    validation_rows=2,
    windows=4,
    held_out_bytes=800,
    samples=2,
    sample_tokens=4,
    timed_rounds=1,
    long_passage_bytes=200,
)


@dataclass(frozen=True)
class Result:
    status: Literal["repaired", "refused", "not built", "wrong", "crashed"]
    detail: str = ""


def try_family(
    kind: str, model_type: str, folder: Path, rebuilds: Path, **fields: object
) -> Result:
    """`fields` are set in the model's config. The output is left in `folder / "out"`."""
    source, text = folder / "source", made_up_text("ne", 150)
    try:
        build(kind, model_type, source, **fields)
    except Exception as error:
        return Result("not built", " ".join(str(error).split())[:200])
    (folder / "ne.txt").write_text(text, "utf-8")
    (folder / "en.txt").write_text("\n".join(ENGLISH[:6] * 3), "utf-8")
    texts = {"corpus": (str(folder / "ne.txt"),), "replay": (str(folder / "en.txt"),)}
    request = JobRequest(
        model=str(source), script="Deva", new_tokens=100, budget_tokens=200, **texts
    )
    try:
        with (
            mock.patch.dict(PRESETS, cpu=_BRIEF),
            # A random model knows no language, and would be trained without the teacher.
            mock.patch("tokmend.model.initialize.loss_ratio", return_value=1.0),
        ):
            _run(request, folder, rebuilds)
        out = (folder / "publish" / REPO).rename(folder / "out")
        found = list(faults(class_name(kind, model_type), source, out, text[:60]))
    except tokmend.InputError as error:
        return Result("refused", error.message.replace(str(source), "the model"))
    except Exception:
        return Result("crashed", traceback.format_exc(-6))
    return Result("wrong", "; ".join(found)) if found else Result("repaired")


def _run(request: JobRequest, folder: Path, rebuilds: Path) -> None:
    """Run a job's stages. As in the daemon, models with one tokenizer share its rebuild."""
    for stage in STAGES:
        out, checkpoints = folder / stage.name, folder / f"{stage.name}-checkpoints"
        checkpoints.mkdir()
        workspace = Workspace("sweep", request, str, folder.joinpath, out, checkpoints, silent)
        shared = rebuilds / stage.key(workspace) if stage.key else None
        if shared and shared.exists():
            out.symlink_to(shared)
            continue
        out.mkdir()
        stage.run(workspace)
        if shared:
            shutil.copytree(out, shared)
