"""Real Chromium, on a real daemon that wants an API key."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, chromium, strict_page
from tests.support.daemon import Daemon, until
from tests.support.hub import StandInHub
from tests.support.model_jobs import sentences
from tests.support.page import DESKTOP, KEPT
from tests.support.tiny_models import ENGLISH, tiny_model

KEY = "a-key-for-the-page"


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def daemon(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    model = tiny_model(folder / "models" / MARKUP, "qwen3")
    lines = [f"<i>{line}</i> {MARKUP}" for line in sentences(1500)]
    (folder / "ne.txt").write_text("\n".join(lines), "utf-8")
    (folder / "en.txt").write_text("\n".join(f"{n} {ENGLISH[n % 6]}" for n in range(300)), "utf-8")
    with StandInHub() as hub:
        hub.add_model("acme/tiny", model)
        hub.add_model("acme/tiny-chat", model)
        hub.add_model("acme/quantised", files={"model.gguf": "x"})
        with Daemon(folder, hub, api_keys=KEY, allowed_roots=folder / "models") as daemon:
            daemon.hub, daemon.model = hub, model
            yield daemon


@pytest.fixture(scope="package")
def earlier(daemon):
    """Work that has ended, by the address of its page. All of it has the options KEPT."""
    kept = KEPT | {"corpus": [daemon.upload("\n".join(sentences(300)), "news.txt")]}
    jobs = {
        "diagnosis": daemon.submit(model="acme/tiny", language="ne", kind="diagnose", **kept),
        "survey": daemon.submit(model="acme/tiny", kind="diagnose", **KEPT),
        "failure": daemon.submit(model="acme/tyny", language="ne", **kept),
    }
    asked = {"org": "acme", "scripts": ["Devanagari"], "dry_run": True} | kept
    batch = daemon.http.post("/v1/batches", json=asked).json()["id"]
    until(lambda: daemon.http.get(f"/v1/batches/{batch}").json()["status"] == "succeeded")
    pages = {name: f"{daemon.url}/#/jobs/{daemon.wait(job)['id']}" for name, job in jobs.items()}
    return SimpleNamespace(**pages, ranking=f"{daemon.url}/#/batches/{batch}", kept=kept)


@pytest.fixture
def page(browser, daemon, request):
    with strict_page(browser, daemon.url) as page:
        page.set_viewport_size(getattr(request, "param", DESKTOP))
        page.goto(daemon.url)
        page.get_by_role("textbox", name="API key").fill(KEY)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_be_focused()
        yield page
