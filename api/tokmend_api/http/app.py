"""Put the routes together."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry, ProcessCollector

from tokmend import __version__
from tokmend.jobs.backend import Backend
from tokmend.jobs.job import Event, Job, StageRun
from tokmend.jobs.schemas import JobDetail
from tokmend.report import Outcome
from tokmend.request import JobRequest
from tokmend.settings import Settings
from tokmend_api.http.access_log import AccessLog
from tokmend_api.http.page import shell, submissions, views
from tokmend_api.http.routes import (
    artifacts,
    batches,
    corpora,
    events,
    health,
    jobs,
    metrics,
    teams,
    watches,
)
from tokmend_api.http.routes.dependencies import refuse_unknown_parameters, require_key
from tokmend_api.http.routes.guard import Guard
from tokmend_api.http.routes.problems import PROBLEM_RESPONSES, Problem, answer_problems

KEYED_ROUTERS: list[APIRouter] = [
    jobs.router,
    events.router,
    artifacts.router,
    corpora.router,
    batches.router,
    watches.router,
    teams.router,
    teams.own_router,
    metrics.router,
    views.router,
    submissions.router,
]
OPEN_ROUTERS: list[APIRouter] = [
    health.router,
    shell.router,
    watches.hook_router,
]


def create_app(settings: Settings) -> FastAPI:
    app = FastAPIOffline(  # It serves the files of /docs itself.
        title="tokmend",
        version=__version__,
        summary="Repair a language model's tokenizer for a script.",
        responses=PROBLEM_RESPONSES,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.openapi = partial(_with_problem, app.openapi)  # type: ignore[method-assign]
    app.state.backend = Backend(settings)
    app.state.is_stopping = lambda: False
    app.state.registry = registry = CollectorRegistry()
    registry.register(metrics.JobCollector(app.state.backend))
    ProcessCollector(registry=registry)

    for router in KEYED_ROUTERS:
        app.include_router(
            router, dependencies=[Depends(require_key), Depends(refuse_unknown_parameters)]
        )
    for router in OPEN_ROUTERS:
        app.include_router(router)
    answer_problems(app)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(AccessLog, registry=registry)
    return app


def _with_problem(describe: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    document = describe()
    document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
    return document


async def warm_up(app: FastAPI) -> None:
    """Left to the first requests, this work would be done by each of their threads at once."""
    request = JobRequest(model="any/model", script="Devanagari", language="ne")
    await run_in_threadpool(app.state.backend.check, request)
    for record in (StageRun, Job, Event, JobDetail, Outcome):
        record.model_rebuild()
    gc.freeze()  # Spares each full collection from walking the Unicode tables.
