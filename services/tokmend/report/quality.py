"""These records say what was done to the weights, and what it won and lost."""

from typing import Literal, Self

from tokmend.record import Record
from tokmend.request import ControlMatch, JobOptions

Verdict = Literal["better", "even", "worse", "unmeasured", "tokenizer-only"]
TextName = Literal["target", "english", "code"]
SkillStatus = Literal["kept", "lost", "unclear", "absent"]

HELD_VERDICTS: dict[Verdict | None, str] = {
    "worse": "the repaired model is worse than the untouched one",
    "unmeasured": "the evaluation could not tell whether the model is as good as the untouched one",
}
"""These hold a push, for these reasons."""

GRAVE = 2.5
"""A loss of this many margins must be ruled out, or the result is unclear."""
LEAST_SAVING = 0.05
"""The search tries no vocabulary that saves less."""
KNOWN_LOSS_RATIO = 1.28
"""A model knows a language where its loss is under this many times a trigram model's."""


class LargerSize(Record):
    """This vocabulary would save more, and take this budget on the same device to teach."""

    new_tokens: int
    saving: float
    budget_seconds: float


class TriedSize(Record):
    """The search measured this vocabulary on the validation split, before the last training."""

    new_tokens: int
    saving: float
    reading: float | None
    """This share of the original's skill at reading was kept, where it has that skill."""
    loss_change: float
    """This is after / before - 1, in bits per byte of the target language."""
    passed: bool


class Distillation(Record):
    """The original knows the language, and was the teacher."""

    teacher_weight: float | None = None
    """A report may hold the teacher's share in the labels of text."""
    exchanges: int
    """The original answered this many prompts for the training."""
    tokens_offered: int
    """The corpus was worth this many new tokens, before the budget cut them back."""
    tokens_dropped: int
    """This many more were dropped, for the harm that they did."""
    larger_sizes: tuple[LargerSize, ...] = ()
    tried: tuple[TriedSize, ...] = ()
    probe: TriedSize | None = None
    """This early try chose the sizes to train, and whether to add LoRA."""
    lora_layers: int = 0
    steps: int = 0
    """The rows had this many steps, on `tokens`, before calibration. Its figures include them."""
    tokens: int = 0


class Initialization(Record):
    method: str
    rows: int
    parameters_before: int
    parameters_after: int
    tied_before: bool
    tied_after: bool
    seconds: float
    adapter: bool = False
    """The output is a PEFT adapter, and these figures are of the model that it is loaded on."""
    rows_after: int | None = None
    """The embedding has this many rows, with its padding."""
    loss_ratio: float | None = None
    """This is the original's loss in the language, over that of a trigram model of the corpus."""
    untying_gain: float | None = None
    """A separate head lowered the first loss by this share, where both were tried."""
    distillation: Distillation | None = None
    stretch: float = 1.0
    """The default budget was this many times its usual length, because the CPU was slow."""


class Control(Record):
    """The control is the original tokenizer's model, trained on the same text."""

    matched: ControlMatch
    seconds: float
    steps: int
    tokens: int


class Writing(Record):
    """Calibration taught the model to write its new tokens, and checked the cost halfway."""

    weight: float
    loss_change: float
    """This is after / before - 1, in bits per byte of the target language."""
    misquoted: float
    """In this share of quotations, a wrong new token was the first choice somewhere."""
    passed: bool
    """Where this is false, the other half was trained without it."""


class Calibration(Record):
    method: str
    device: str
    budget_seconds: float
    seconds: float
    steps: int
    tokens: int
    real_text: bool
    """This is false where the job had only the lexicon."""
    replay_source: str
    losses: tuple[tuple[float, float], ...]
    """These pairs of seconds and training loss are thinned to a curve."""
    kept_step: int | None = None
    """This step's state was best on the validation slice, and was shipped."""
    skipped_steps: int = 0
    """These steps moved nothing, because their gradient was not finite."""
    control: Control | None = None
    text_bytes: int | None = None
    """Training drew on this much of the corpus, and on `replay_bytes` of English."""
    replay_bytes: int | None = None
    writing: Writing | None = None


class Loss(Record):
    """A loss is in bits per byte, on one held-out text."""

    text: TextName
    source: str
    bytes: int
    before: float
    after: float
    change_interval: tuple[float, float] | None
    """This is the 95% paired bootstrap interval of after / before - 1."""
    control: float | None = None
    control_interval: tuple[float, float] | None = None
    """This is the same interval for after / control - 1."""

    @property
    def change(self) -> float:
        return self.after / self.before - 1

    def may_have_risen(self, margin: float) -> bool:
        """No harm is shown by a change within the margin, with a grave one ruled out."""
        _, highest = self.change_interval or (0, 0)
        return self.change > margin or highest > GRAVE * margin


class Sample(Record):
    prompt: str
    before: str
    after: str


class Answer(Sample):
    """These are both models' answers to one of a skill's prompts."""

    skill: str


class TestResult(Sample):
    """These are both models' answers to one of the user's tests."""

    line: int
    name: str | None
    expected: str
    required: bool
    passed_before: bool
    passed_after: bool

    @property
    def is_lost(self) -> bool:
        return self.passed_before and not self.passed_after

    @property
    def title(self) -> str:
        return f"line {self.line}" + (f": {self.name}" if self.name else "")


class BeforeAfter(Record):
    before: float
    after: float
    interval: tuple[float, float] | None = None
    """For a mean over samples, this is the 95% paired bootstrap interval of after - before."""


class Skill(Record):
    """A skill is something that a chat model can do in the target language."""

    name: str
    measure: str
    """This names the scale of the scores, on which higher is better."""
    prompts: int
    status: SkillStatus
    """It is `absent` where the original lacks the skill, and the repaired model is not asked."""
    before: float
    after: float | None = None
    kept: float | None = None
    """This is after / before."""
    kept_interval: tuple[float, float] | None = None
    """This is its 95% paired bootstrap interval, over prompts."""
    broken_answers: BeforeAfter | None = None
    """So many of each model's answers were not valid UTF-8."""


class Speed(Record):
    """Speed is the bytes of text that each model generates in a second."""

    text: Literal["target", "english"]
    before: float
    after: float


class Generation(Record):
    """These measures show how the two models read and write the target language."""

    prompt_bytes: int
    prompt_seconds: BeforeAfter
    kv_cache_bytes: BeforeAfter | None
    """The cache is measured for that prompt."""
    new_token_share: float
    """This share of the bytes that the repaired model wrote came from new tokens."""
    valid_utf8: BeforeAfter
    """This share of the written characters are whole."""
    in_script: BeforeAfter
    """This is the target's share of written letters over its share in held-out text, up to 1."""
    looping: BeforeAfter
    """This share of the samples say something four times running."""
    chrf: BeforeAfter | None = None
    """This scores translations from English by chrF++, where there was parallel text."""
    chrf_sentences: int = 0
    written_tokens: BeforeAfter | None = None
    """The repaired model generated `after` tokens, whose text takes the original `before`."""


class ChatCheck(Record):
    name: str
    status: Literal["passed", "failed", "not-applicable"]
    detail: str


class Agreement(Record):
    """This compares an embedding model's vectors with the original's, on held-out passages."""

    text: TextName
    passages: int
    cosine: float
    low_cosine: float
    """One passage in twenty has a lower cosine than this."""
    shared_neighbours: float
    """A new vector finds this share of the old one's ten nearest passages, in the old index."""
    identical: float
    """This share of the passages get exactly the same vector."""


class Margins(Record):
    """A change must be this large to count in the verdict."""

    target: float
    """This is relative, in bits per byte of the target language."""
    regression: float
    """This is relative, in bits per byte of English or code."""
    generation: float
    """This is absolute in `valid_utf8`, `in_script` and `looping`, and relative in `chrf`."""
    skill: float = 0.1
    """This is relative, in a skill's score."""

    @classmethod
    def of(cls, options: JobOptions) -> Self:
        return cls(
            target=options.target_margin,
            regression=options.regression_margin,
            generation=options.generation_margin,
            skill=options.skill_margin,
        )


class LogitsFingerprint(Record):
    """Sums of the trained model's logits on a fixed input, which a reload must give again."""

    sums: tuple[float, ...]
    exact: bool
    """They were computed in float32."""
    weights: str | None = None
    """This digest of the stored tensors shows the damage that bf16's rounding hides."""


class Evaluation(Record):
    verdict: Verdict
    explanation: str
    losses: tuple[Loss, ...]
    corpus_losses: tuple[Loss, ...] = ()
    """A corpus of several sources has one for each, on its own held-out part."""
    speeds: tuple[Speed, ...] = ()
    samples: tuple[Sample, ...] = ()
    generation: Generation | None = None
    chat: tuple[ChatCheck, ...] = ()
    skills: tuple[Skill, ...] = ()
    answers: tuple[Answer, ...] = ()
    tests: tuple[TestResult, ...] = ()
    embeddings: tuple[Agreement, ...] = ()
    margins: Margins | None = None
    logits: LogitsFingerprint | None = None
