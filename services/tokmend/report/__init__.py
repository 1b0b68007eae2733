"""The report is one value, and the terminal, report.json, the card and the page are its views."""

from typing import Literal

from tokmend.record import Record
from tokmend.report.bills import Bills
from tokmend.report.quality import Calibration, Evaluation, Initialization, Verdict
from tokmend.report.source import Source
from tokmend.report.tokenizer import CorpusCounts, Diagnosis, PromiseCheck, Rebuild, TokenCounts
from tokmend.request import JobRequest


class Report(Record):
    format_version: Literal[1] = 1
    tokmend_version: str
    job_id: str
    request: JobRequest
    verdict: Verdict
    diagnosis: Diagnosis
    rebuild: Rebuild
    initialization: Initialization | None = None
    calibration: Calibration | None = None
    evaluation: Evaluation | None = None
    promises: tuple[PromiseCheck, ...]
    transformers_version: str
    """Promise 5 was checked with this version."""
    files: tuple[str, ...] = ()
    """The files that the job wrote beside this report. A push uploads no others of a folder."""

    @property
    def passes(self) -> bool:
        return self.verdict in ("better", "even")

    @property
    def adapter(self) -> bool:
        """Tell whether the output is a PEFT adapter, and not a whole model."""
        return bool(self.initialization and self.initialization.adapter)


class Assessment(Record):
    """A job of kind `evaluate` measures one finished model against its original."""

    model: str
    revision: str | None
    original: Source
    scripts: tuple[str, ...]
    tokens: TokenCounts
    corpora: tuple[CorpusCounts, ...]
    evaluation: Evaluation


class Assessments(Record):
    """`tokmend evaluate --json` prints this."""

    format_version: Literal[1] = 1
    models: tuple[Assessment, ...]


class Outcome(Record):
    """An outcome says how a job ended. It is the `result` of the job's record."""

    format_version: Literal[1] = 1
    diagnosis: Diagnosis | None = None
    """A job of kind `diagnose` sets this. A repair's is in its report."""
    report: Report | None = None
    assessment: Assessment | None = None
    """A job of kind `evaluate` sets this."""
    bills: Bills | None = None
    """A job of kind `cost` sets this."""
    publication: Literal["not-requested", "held", "published"] = "not-requested"
    publication_reason: str | None = None
    repo_url: str | None = None
    commit: str | None = None

    @property
    def evaluated(self) -> tuple[str, Evaluation] | None:
        """Name the model that was measured, beside its measures."""
        if self.assessment:
            return self.assessment.model, self.assessment.evaluation
        report = self.report
        return (report.request.model, report.evaluation) if report and report.evaluation else None

    @property
    def verdict(self) -> Verdict | None:
        if self.assessment:
            return self.assessment.evaluation.verdict
        return self.report.verdict if self.report else None
