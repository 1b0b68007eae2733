"""The list of skills: each one's prompts, its grader, and the score that shows a model has it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import regex

from tokmend.model.data import passages
from tokmend.model.data.chat import Chat, Reply
from tokmend.model.data.objective import Objective
from tokmend.model.evaluate import grading
from tokmend.model.evaluate.generation import script_share
from tokmend.model.evaluate.grading import Grader, each
from tokmend.model.evaluate.prompts import TOOL_NAME, Prompt, Prompts
from tokmend.model.evaluate.translation import read_pairs
from tokmend.model.inputs import ModelInputs
from tokmend.source.chat_template import REFUSALS

LEAST_READING = 0.25
_MOST_LINES = 4000
_ABOVE_CHANCE = 0.05
"""A model can translate when its chrF is this far above that of an unrelated sentence."""


@dataclass(frozen=True)
class Task:
    name: str
    measure: str
    prompts: Iterable[Prompt]
    grade: Grader
    least: float = 0.5
    """The original has the skill from this mean score on."""
    teacher_forced: bool = False
    """Both models are graded on the original's answers."""


def list_tasks(chat: Chat, original: Objective, inputs: ModelInputs) -> Iterator[Task]:
    lines = passages.read_lines(inputs.texts.held_out)[:_MOST_LINES]
    prompts = Prompts(lines, inputs.target_pattern, inputs.language)
    target, preset = regex.compile(inputs.target_pattern), original.model.preset
    usual = script_share(lines, target) or 1
    reading = grading.Reading(chat, original, target)
    writing = grading.Writing(chat, original, target, usual)
    long_bytes = min(preset.long_passage_bytes, original.model.context_tokens // 2)
    long_passage = prompts.long_passage(long_bytes, preset.skill_prompts)

    yield Task("quoting", "chrF", prompts.quoting(), each(grading.chrf), 0.4)
    yield Task("reading", "bits saved a byte", prompts.reading(), reading, LEAST_READING, True)
    yield Task("names and numbers", "share copied", prompts.copying(), each(grading.has_words))
    yield Task("writing", "judged by the original", prompts.writing(), writing)
    yield Task("instructions", "share followed", prompts.instructions(), each(grading.has_form))
    yield Task("ending turns", "share ended", prompts.ending(), each(grading.has_ended))
    if _takes_tools(chat, next(prompts.tool_call(), None)):
        yield Task("tool calls", "chrF", prompts.tool_call(), each(grading.tool_call))
    if chat.template.can_think:
        yield Task("thinking first", "share copied", prompts.thinking(), each(grading.has_words))
    yield Task("long passages", "share recalled", long_passage, each(grading.recall), 0.4)
    pairs = read_pairs(inputs.texts.parallel) if inputs.texts.parallel else []
    for name, into_english in (("into English", True), ("from English", False)):
        if sentences := list(prompts.translation(pairs, into_english)):
            least = _chance(sentences[: preset.skill_prompts]) + _ABOVE_CHANCE
            yield Task(f"translating {name}", "chrF", sentences, each(grading.chrf), least)


def _takes_tools(chat: Chat, prompt: Prompt | None) -> bool:
    try:
        return prompt is not None and TOOL_NAME in grading.render(chat, prompt)
    except REFUSALS:
        return False


def _chance(prompts: Sequence[Prompt]) -> float:
    others = (Reply(prompt.expected, True) for prompt in (*prompts[1:], prompts[0]))
    return fmean(map(grading.chrf, (prompt.expected for prompt in prompts), others))
