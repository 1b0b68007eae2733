"""Drives batches against a real Redis and the stand-in Hub, and ends their jobs by hand."""

import json
from functools import partial

from tests.support.reports import sample_report
from tests.support.repos import model_files
from tokmend.jobs import transitions
from tokmend.jobs.batches import control
from tokmend.jobs.batches.advance import advance
from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.batches.summary import summarize
from tokmend.jobs.job import FINISHED, Failure
from tokmend.report import Outcome
from tokmend.report.tokenizer import ForecastPoint, Recommendation
from tokmend.source.fetch import fetch_json
from tokmend.source.resolve import resolve

HEALTHY = Recommendation(action="nothing-to-repair", message="It is served well.")


class Bench:
    """A stand-in tokenizer.json is `{"saving": 0.5}`, which is then what its diagnosis says."""

    def __init__(self, backend, hub):
        self.backend, self.hub = backend, hub
        self.failures = {}
        """The code with which a model's repair fails."""
        self.poor_trials = set()
        """These models come out worse when another's repair is applied to them."""

    def add(self, name, saving=0.5, config=None, files=None, **settings):
        files = {"tokenizer.json": json.dumps({"saving": saving})} | (files or {})
        repo = name if "/" in name else f"acme/{name}"
        return self.hub.add_model(repo, files=model_files(config, files), **settings)

    def start(self, **fields):
        models = {} if fields.keys() & {"models", "collection", "pairs"} else {"org": "acme"}
        request = BatchRequest.model_validate({"scripts": ["Devanagari"], **models, **fields})
        batch_id = control.submit(self.backend, request).id
        self.advance(batch_id)
        return batch_id

    def advance(self, batch_id):
        while (wait := advance(self.backend, batch_id)) == 0:
            pass
        return wait

    def run(self, **fields):
        return self.finish(self.start(**fields))

    def finish(self, batch_id):
        for _ in range(50):
            for job in self.jobs():
                if job.status not in FINISHED:
                    self.end(job)
            self.advance(batch_id)
            if self.read(batch_id).status in FINISHED:
                return self.read(batch_id)
        raise AssertionError("the batch does not end")

    def read(self, batch_id):
        return summarize(control.read(self.backend, batch_id))

    def jobs(self, kind=None):
        jobs, _ = self.backend.jobs.page(limit=1000)
        return [job for job in reversed(jobs) if kind in (None, job.request.kind)]

    def end(self, job):
        update, why = partial(self.backend.jobs.update, job.id), "=It broke."
        code = job.request.kind == "repair" and self.failures.get(job.request.model.split("@")[0])
        if (model := job.request.model.partition("@")[0]) not in self.hub.repos and model[0] != "/":
            code, why = "model-not-found", f"the Hub has no model {model}"
        while job.status not in FINISHED:
            job = update(partial(transitions.claim, stage=job.stage, lease_seconds=60))
            is_last = job.stage == job.stages[-1].name
            outcome = self._outcome(job) if is_last and not code else None
            if is_last and code:
                how = {"kind": "fatal", "failure": Failure(code=code, message=why)}
                ending = partial(transitions.fail_attempt, settings=self.backend.settings, **how)
            else:
                ending = partial(transitions.complete, folder="", reused_from=None, outcome=outcome)
            job = update(partial(ending, attempt=job.attempt), outcome)

    def _outcome(self, job):
        request = job.current_request
        source = resolve(request.model, need_weights=False)
        report = sample_report(source, request=request.model_dump(), job_id=job.id)
        if request.kind == "diagnose":
            return Outcome(diagnosis=self._forecast(report.diagnosis))
        is_poor = request.apply and source.model in self.poor_trials
        report = report.model_copy(update={"verdict": "worse"}) if is_poor else report
        is_held = request.hold or (is_poor and not request.force_push)
        if request.push is None or (is_held and not job.approved):
            return Outcome(report=report, publication="held" if request.push else "not-requested")
        files = {"report.json": report.model_dump_json(), "new_tokens.json": "{}"}
        self.add(request.push, files=files, private=True)
        return Outcome(report=report, publication="published", repo_url=request.push)

    def _forecast(self, diagnosis):
        source = diagnosis.source
        saving = fetch_json(source, "tokenizer.json")["saving"]
        figures = {"new_tokens": 400, "tokens": 1, "saving": saving}
        point = ForecastPoint(**dict.fromkeys(ForecastPoint.model_fields) | figures)
        advice = Recommendation(action="repair", message="Repair it.", new_tokens=400)
        changes = {"forecast": (point,), "recommendation": advice if saving else HEALTHY}
        return diagnosis.model_copy(update=changes)
