"""The evaluate stage: the finished checkpoint, reloaded and compared with the original."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tokmend.corpus.user_tests import UserTests
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.probe import PROBE, differ, fingerprint, load_probe, probe
from tokmend.model.checkpoint.save import CHECKPOINT
from tokmend.model.checkpoint.verify import header_faults, loaded_fault, promise
from tokmend.model.data.chat import Chat
from tokmend.model.data.held_out import HeldOut, held_out, held_out_by_corpus
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device, release_memory, trim_heap
from tokmend.model.evaluate.baseline import find_doubt
from tokmend.model.evaluate.chat_checks import check_chat, whole_characters
from tokmend.model.evaluate.generation import measure_generation, openings
from tokmend.model.evaluate.score import (
    CONTROL_SCORES,
    ControlScores,
    Scores,
    change_interval,
    score,
)
from tokmend.model.evaluate.skills import measure_skills
from tokmend.model.evaluate.speed import writing_speed
from tokmend.model.evaluate.tasks import list_tasks
from tokmend.model.evaluate.user_tests import as_skill, run_tests
from tokmend.model.evaluate.verdict import judge
from tokmend.model.init.student import REPLAY
from tokmend.model.inputs import ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.presets import Preset
from tokmend.progress import Progress
from tokmend.report.quality import (
    Answer,
    ChatCheck,
    Evaluation,
    Generation,
    Loss,
    Sample,
    Skill,
    Speed,
    TestResult,
)
from tokmend.report.tokenizer import NewToken, PromiseCheck

_TIMED_PROMPT_BYTES = 24


def evaluate(
    inputs: ModelInputs,
    initialized: Path,
    calibrated: Path,
    progress: Progress,
    journal: Journal | None = None,
) -> tuple[Evaluation, PromiseCheck]:
    keep = (journal or Journal()).keep
    progress("loading the models", 0)
    device = best_device()
    replay = Replay.read(initialized / REPLAY)
    old = replay.objective(LanguageModel.load(inputs.source, device), inputs.old_tokenizer)
    repaired = LanguageModel.load(calibrated / CHECKPOINT, device, beside=old.model)
    new = replay.objective(repaired, inputs.tokenizer / "tokenizer.json")
    weights_match = promise(_fault(old, new, calibrated))
    preset = old.model.preset
    texts = held_out(inputs.texts, replay, old.model)
    file = calibrated / CONTROL_SCORES
    control = ControlScores.read(file).scores if file.exists() else {}
    losses, tokens = [], inputs.new_tokens.tokens
    for index, text in enumerate(texts):
        progress(f"scoring {text.name} text", 0.05 + 0.3 * index / len(texts))
        measure = partial(_loss, text, old, new, tokens, control.get(text.name))
        losses.append(keep(text.name, Loss, measure))
        trim_heap()
    corpora = held_out_by_corpus(inputs.texts, replay, old.model)
    corpus_losses = tuple(
        keep(f"corpus-{at}", Loss, partial(_loss, text, old, new, tokens, None))
        for at, text in enumerate(corpora)
    )

    target = next((text.passages for text in texts if text.name == "target"), [])
    generation, samples, speeds = None, tuple[Sample, ...](), tuple[Speed, ...]()
    if old.kind == "causal" and target:
        progress("generating", 0.35)
        release_memory(device)
        write = partial(measure_generation, old, new, target, inputs, preset)
        generation, samples = keep("generation", tuple[Generation, tuple[Sample, ...]], write)
        progress("timing", 0.45)
        speeds = keep("speeds", tuple[Speed, ...], partial(_speeds, old, new, texts, preset))
    checks, skills, answers = tuple[ChatCheck, ...](), list[Skill](), list[Answer]()
    if chat := Chat.find(inputs.tokenizer, old):
        progress("chatting", 0.5)
        check = partial(check_chat, chat, old, new, 2 * preset.sample_tokens)
        checks = keep("chat", tuple[ChatCheck, ...], check)
        tasks = list(list_tasks(chat, old, inputs))
        for skill, shown in measure_skills(chat, old, new, tasks, inputs.margins.skill, journal):
            skills.append(skill)
            answers += shown
            trim_heap()
            progress("measuring skills", 0.55 + 0.45 * len(skills) / len(tasks))
        checks = (*checks, whole_characters(skills))
    tests = tuple[TestResult, ...]()
    if inputs.texts.tests and old.kind == "causal":
        progress("running your tests", 0.99)
        tests = run_tests(UserTests.read(inputs.texts.tests).tests, chat, old, new)
        skills.append(as_skill(tests, inputs.margins.skill))
    verdict, explanation = judge(
        losses,
        generation,
        checks,
        inputs.margins,
        skills,
        corpora=corpus_losses,
        tests=tests,
        doubt=find_doubt(old, texts, losses),
    )
    is_probed = (calibrated / PROBE).exists()
    evaluation = Evaluation(
        verdict=verdict,
        explanation=explanation,
        losses=tuple(losses),
        corpus_losses=corpus_losses,
        speeds=speeds,
        samples=samples,
        generation=generation,
        chat=checks,
        skills=tuple(skills),
        answers=tuple(answers),
        tests=tests,
        margins=inputs.margins,
        logits=fingerprint(load_probe(calibrated), new.model.stored) if is_probed else None,
    )
    return evaluation, weights_match


def evaluate_finished(
    inputs: ModelInputs, folder: Path, scratch: Path, progress: Progress
) -> Evaluation:
    """Measure the model in `folder`, which no earlier stage of this job has seen."""
    progress("gathering English", 0)
    original = Objective(LanguageModel.load(inputs.source, best_device()), inputs.old_tokenizer)
    Replay.gather(inputs, original).write(scratch / REPLAY, indent=None)
    del original
    (scratch / CHECKPOINT).symlink_to(folder.resolve())
    return evaluate(inputs, scratch, scratch, progress)[0]


def _fault(old: Objective, new: Objective, calibrated: Path) -> str | None:
    faults = header_faults(new.model.stored, old.model.stored, new.vocabulary_size)
    fault = next(faults, None) or loaded_fault(new.model)
    is_probed = fault is None and (calibrated / PROBE).exists()
    if is_probed and differ(load_probe(calibrated), probe(new.model)):
        return "the logits changed in a reload"
    return fault


def _loss(
    text: HeldOut,
    old: Objective,
    new: Objective,
    tokens: Sequence[NewToken],
    control: Scores | None,
) -> Loss:
    before = score(old, text.passages)
    after = score(new, text.passages, tokens if text.name == "target" else ())
    return Loss(
        text=text.name,
        source=text.source,
        bytes=sum(before.bytes),
        before=before.bits_per_byte,
        after=after.bits_per_byte,
        change_interval=change_interval(before, after),
        control=control.bits_per_byte if control else None,
        control_interval=change_interval(control, after) if control else None,
    )


def _speeds(
    old: Objective, new: Objective, texts: list[HeldOut], preset: Preset
) -> tuple[Speed, ...]:
    speeds = []
    for text in texts:
        if text.name != "code":
            prompts = openings(text.passages, preset.timed_rounds, _TIMED_PROMPT_BYTES)
            speed = writing_speed(old, new, prompts, preset.sample_tokens)
            speeds.append(Speed(text=text.name, before=speed.before, after=speed.after))
    return tuple(speeds)
