"""One `tokmend serve`, with real API, Redis and worker processes, and the stand-in Hub."""

import json
import re
import shlex
import shutil
import subprocess
import threading

import psutil
import pytest
from standardwebhooks import Webhook

from tests.support.daemon import TOKMEND, Daemon, dump, program, redis_files, until
from tests.support.hub import TOKEN, Account, StandInHub
from tests.support.shared import ROOT
from tests.support.webhooks import SECRET, receiver
from tests.support.workload import add_tiny_models, nepali_text, small_request, training_fractions
from tokmend import Client
from tokmend.errors import InputError
from tokmend.jobs.connection import connect
from tokmend_api.cli import main

MODEL = "acme/tiny-qwen3"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    settings = {"api_keys": "a-key", "webhook_secret": SECRET, "webhook_allow_internal": True}
    with StandInHub() as hub, Daemon(folder, hub, **settings) as daemon:
        daemon.hub = hub
        add_tiny_models(hub, folder / "models", ["qwen3"])
        yield daemon
        assert daemon.stop() == 0
        assert until(lambda: not daemon.processes(), 10)
        assert TOKEN not in daemon.log_path.read_text()


@pytest.fixture
def blocked(daemon):
    """Keeps every diagnose stage waiting for the Hub until the event is set."""
    gate = threading.Event()
    daemon.hub.fail(lambda: gate.wait(200), f"GET /api/models/{MODEL}", times=100)
    yield gate
    daemon.hub.recover()
    gate.set()


@pytest.fixture
def tokmend(daemon, monkeypatch, capsys):
    """Runs a client command, and returns its exit status and what it printed."""
    monkeypatch.setenv("TOKMEND_URL", daemon.url)
    monkeypatch.setenv("TOKMEND_API_KEY", daemon.api_key)
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


def commits(daemon, repo):
    return [commit for commit in daemon.hub.commits if commit.repo == repo]


def quick(daemon, **fields):
    return daemon.submit(**small_request(daemon, MODEL, tokenizer_only=True, **fields))


def test_a_post_becomes_a_hub_repo_that_transformers_loads(daemon, tokmend, monkeypatch, tmp_path):
    import transformers

    repo = "acme-repaired/whole"
    with receiver(503) as hooks:
        request = small_request(daemon, MODEL, push=repo, force_push=True, webhook=hooks.url)
        job = daemon.wait(daemon.submit(**request))
        until(lambda: len(hooks.calls) == 2)
    assert (job["status"], job["error"], job["publication"]) == ("succeeded", None, "published")
    assert [stage["attempts"] for stage in job["stages"]] == [1] * 6
    assert [commit.sha for commit in commits(daemon, repo)] == [job["result"]["commit"]]
    assert daemon.hub.repos[repo].private

    first, second = (Webhook(SECRET).verify(*call) for call in hooks.calls)
    assert first == second
    assert (first["type"], first["data"]["repo_url"]) == ("job.succeeded", job["repo_url"])
    logged = {line.get("stage") for line in daemon.log() if line.get("job_id") == job["id"]}
    assert logged >= {stage["name"] for stage in job["stages"]}
    for text in (json.dumps([job, daemon.events(job["id"])]), str(daemon.hub.repos[repo].files)):
        assert TOKEN not in text

    texts = {name: request[name] for name in ("corpus", "replay")}
    measured = daemon.wait(daemon.submit(model=job["id"], kind="evaluate", **texts))
    assert measured["verdict"] == measured["result"]["assessment"]["evaluation"]["verdict"]
    for shown in (
        tokmend("jobs", "show", measured["id"])[1],
        daemon.http.get(f"/page/jobs/{measured['id']}").text,
    ):
        assert "Bits per byte on the target" in shown

    daemon.hub.use_in_this_process(monkeypatch, tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    prompt = tokenizer("अधिकार", return_tensors="pt")
    assert prompt["input_ids"].shape[1] < len("अधिकार")
    model = transformers.AutoModelForCausalLM.from_pretrained(repo)
    written = model.generate(**prompt, min_new_tokens=3, max_new_tokens=3)
    assert written.shape[1] == prompt["input_ids"].shape[1] + 3


def test_only_the_gpu_workers_stages_have_torch(daemon):
    def has_torch(part):
        root = daemon.part(part)
        family = [root, *root.children()]
        return any("libtorch" in region.path for each in family for region in each.memory_maps())

    until(lambda: all(daemon.http.get("/readyz").json()["workers"].values()))
    assert [has_torch(part) for part in ("api", "cpu", "gpu")] == [False, False, True]


def test_equal_rebuilds_are_done_once(daemon):
    jobs = [daemon.wait(job_id) for job_id in [quick(daemon, new_tokens=77) for _ in range(2)]]
    sources = {job["id"]: job["stages"][1]["reused_from"] for job in jobs}
    [(reuser, source)] = [pair for pair in sources.items() if pair[1]]
    assert {reuser, source} == set(sources)


def test_a_stage_that_keeps_dying_fails_with_the_reason_and_can_be_retried(daemon, blocked):
    job_id = quick(daemon)
    for attempt in (1, 2, 3):
        [process] = until(lambda n=attempt: daemon.stage_processes(f"{job_id}-{n}"))
        process.kill()
    job = daemon.wait(job_id)
    assert (job["status"], job["error"]["code"]) == ("failed", "stage-killed")
    assert job["error"]["message"].startswith("diagnose died 3 times")
    blocked.set()
    assert daemon.wait(quick(daemon))["status"] == "succeeded"
    daemon.http.post(f"/v1/jobs/{job_id}/retry").raise_for_status()
    assert daemon.wait(job_id)["status"] == "succeeded"


def test_cancel_frees_the_training_slot(daemon, tokmend):
    ids = [daemon.submit(**small_request(daemon, MODEL, budget_seconds=1000)) for _ in range(2)]

    def training():
        jobs = (daemon.job(job_id) for job_id in ids if training_fractions(daemon, job_id)[0])
        return next((job for job in jobs if job["status"] == "running"), None)

    job = until(training)
    assert 500 < job["progress"]["seconds_left"] < 1100
    [process] = daemon.stage_processes(job["id"])
    assert tokmend("jobs", "cancel", job["id"], "--wait")[:2] == (
        0,
        f"{job['id']} is cancelled, calibrate\n",
    )
    assert not psutil.pid_exists(process.pid)
    other = until(training)
    daemon.http.post(f"/v1/jobs/{other['id']}/cancel")
    assert other["id"] != job["id"]
    assert daemon.wait(other["id"])["status"] == "cancelled"


def test_a_push_that_is_not_allowed_fails_before_any_training(daemon):
    job = daemon.wait(daemon.submit(**small_request(daemon, MODEL, push="stranger/model")))
    assert (job["stage"], job["error"]["code"]) == ("diagnose", "push-forbidden")
    assert job["stages"][0]["attempts"] == 1


def test_the_clients_submit_hold_download_and_publish(daemon, tokmend, tmp_path):
    repo, corpus = "acme-repaired/held", tmp_path / "text.tsv"
    corpus.write_text("".join(f"{n}\t{line}\n" for n, line in enumerate(nepali_text().split("\n"))))
    submit = ["submit", MODEL, "deva", "--corpus", f"{corpus}#2", "--tokenizer-only", "--hold"]
    submit += ["--push", repo, "--idempotency-key", "nightly"]
    job_id = tokmend(*submit, "--no-wait")[1].strip()
    status, out, _ = tokmend(*submit, "--out", tmp_path / "out")
    assert (status, commits(daemon, repo)) == (0, [])
    assert f"tokmend jobs publish {job_id}" in out
    assert "succeeded, tokenizer-only, held" in tokmend("jobs", "--limit", 1)[1]

    status, out, _ = tokmend("jobs", "--json", "publish", job_id, "--wait")
    assert (status, json.loads(out)["result"]["publication"]) == (0, "published")
    assert tokmend("jobs", "publish", job_id)[0] == 0
    [commit] = commits(daemon, repo)
    saved = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    same = {name for name in commit.paths if saved[name] == daemon.hub.repos[repo].files[name]}
    assert saved.keys() - same == {"report.json", "report.html"}  # Their public views are pushed.
    status, _, error = tokmend("jobs", "download", job_id, "--out", tmp_path / "out")
    assert (status, "not an empty folder" in error) == (2, True)


def test_a_push_that_is_killed_as_its_files_are_lost_still_fills_its_own_empty_repo(daemon):
    repo = "acme/remade"
    job_id = quick(daemon, push=repo, new_tokens=61)

    def lose_and_kill():
        shutil.rmtree(daemon.data_dir / "artifacts/jobs" / job_id)
        for process in daemon.stage_processes(job_id):
            process.kill()

    daemon.hub.fail(lose_and_kill, f"{repo}/preupload")
    job = daemon.wait(job_id)
    assert (job["error"], job["publication"], len(commits(daemon, repo))) == (None, "published", 1)
    assert [stage["attempts"] for stage in job["stages"]] == [2, 2, 3]


def test_what_the_store_has_lost_is_made_again_and_the_old_job_shows_as_expired(daemon):
    old = daemon.wait(quick(daemon, new_tokens=62, push="acme/old", hold=True))
    store = daemon.data_dir / "artifacts"
    shutil.rmtree(store / "uploads")
    shutil.rmtree(store / "jobs" / old["id"])
    new = daemon.wait(quick(daemon, new_tokens=62))
    assert (new["error"], new["stages"][1]["reused_from"]) == (None, None)
    assert new["request"]["corpus"] == old["request"]["corpus"]
    listed = daemon.http.get("/v1/jobs", params={"limit": 2}).json()["data"]
    assert [job["expired"] for job in listed] == [False, True]
    assert daemon.http.get(f"/v1/jobs/{old['id']}/archive").status_code == 410


def test_a_repair_whose_push_is_refused_keeps_its_result_and_its_files(daemon, tokmend):
    repo = "acme/refused"
    daemon.hub.fail(400, f"{repo}/commit")
    job = daemon.wait(quick(daemon, push=repo))
    assert (job["status"], job["stage"], job["verdict"]) == ("failed", "publish", "tokenizer-only")
    assert daemon.http.get(f"/v1/jobs/{job['id']}/artifacts/tokenizer.json").is_success
    assert "The repair is done, but the push" in daemon.http.get(f"/page/jobs/{job['id']}").text
    assert "The repair is done, but the push" in tokmend("jobs", "show", job["id"])[1]
    assert "the push failed: the Hub refused" in tokmend("jobs", "logs", job["id"])[1]
    assert tokmend("jobs", "publish", job["id"], "--wait")[0] == 0
    assert len(commits(daemon, repo)) == 1


def test_a_job_that_asked_for_no_push_is_published_later_but_over_nothing(daemon, tokmend):
    job_id = daemon.wait(quick(daemon))["id"]
    status, _, error = tokmend("jobs", "publish", job_id, "--push", MODEL, "--wait")
    assert (status, "this job did not create it" in error, commits(daemon, MODEL)) == (1, True, [])
    assert tokmend("jobs", "publish", job_id, "--push", "acme/late", "--wait")[0] == 0
    assert len(commits(daemon, "acme/late")) == 1
    report = json.loads(daemon.hub.repos["acme/late"].files["report.json"])
    assert report["request"]["push"] == "acme/late"


def test_teams_share_no_rebuild_push_with_their_own_token_and_leave_no_text(
    daemon, tokmend, tmp_path
):
    token, name = "the-search-teams-odd-token", "झिल्केबहादुर"
    daemon.hub.accounts[token] = Account("searcher", {"search": "write"})
    daemon.hub.add_model("search/secret", daemon.folder / "models/qwen3", private=True)
    (tmp_path / "token").write_text(f"{token}\n")
    policy = ["--hub-token-file", tmp_path / "token", "--namespace", "search"]
    assert "its own" in tokmend("teams", "set", "search", *policy, "--max-stored-bytes", "1GB")[1]
    search, ads = (
        Client(daemon.url, tokmend("teams", "create-key", team, "ci")[1].strip())
        for team in ("search", "ads")
    )
    corpus = tmp_path / "chats.txt"
    corpus.write_text(nepali_text().replace("\n", f" {name}\n"))
    options = {"corpus": corpus, "tokenizer_only": True, "new_tokens": 300}

    def run(client, model, **more):
        return client.wait(client.submit(model, "Devanagari", **options, **more).id)

    ours = run(search, "search/secret", push="search/repaired")
    assert (ours.team, ours.publication) == ("search", "published")
    assert run(ads, "search/secret").error.code == "model-not-found"
    assert not list(daemon.folder.glob("hf-home/hub/models--search*"))
    # The operator's token is in the workers' environment and in a login's file.
    (daemon.folder / "hf-home/token").write_text(TOKEN)
    daemon.hub.add_model("acme/operators-own", daemon.folder / "models/qwen3", private=True)
    assert run(ads, "acme/operators-own").error.code == "model-not-found"
    listing = ads.wait_batch(ads.submit_batch("deva", org="acme", include=["operators-*"]).id)
    assert listing.error.code == "batch-empty"
    theirs = run(ads, MODEL)
    assert (theirs.status, theirs.stages[1].reused_from) == ("succeeded", None)
    assert theirs.request.corpus != ours.request.corpus
    assert [event.status for event in search.events(ours.id)][-1] == "succeeded"
    assert {line.stage for line in search.logs(ours.id)} == {"diagnose", "rebuild", "publish"}
    search.download(ours.id, tmp_path / "out")
    assert name in (tmp_path / "out/new_tokens.json").read_text()
    assert token not in daemon.log_path.read_text()

    def holders():
        url = daemon.part("api").environ()["TOKMEND_REDIS_URL"]
        stored = {key: json.dumps(v, ensure_ascii=False) for key, v in dump(connect(url)).items()}
        files = (path for path in daemon.data_dir.rglob("*") if path.is_file())
        stored |= {str(p): p.read_text(errors="ignore") for p in files if "redis" not in p.parts}
        return [place for place, text in stored.items() if name in text]

    for job in ads.jobs().data:
        ads.delete(job.id)
    assert any(ours.id in place for place in holders())
    assert tokmend("jobs", "delete", ours.id)[0] == 0
    assert holders() == []
    until(lambda: name.encode() not in redis_files(daemon.data_dir), 60)
    assert token.encode() not in redis_files(daemon.data_dir)
    teams = json.loads(tokmend("teams", "list", "--json")[1])["data"]
    assert {team["stored_bytes"] for team in teams} == {0}


def test_the_commands_for_watches_uploads_and_keys(daemon, tokmend, tmp_path, monkeypatch, blocked):
    monkeypatch.setenv("TOKMEND_API_KEY", tokmend("teams", "create-key", "web", "ci")[1].strip())
    (tmp_path / "ne.txt").write_text(nepali_text())
    created = tokmend("watch", "create", "deva", "--org", "nobody", "--corpus", tmp_path / "ne.txt")
    assert "no model of nobody" in created[2]
    watch_id, *_, path, secret = created[1].split()
    assert daemon.http.post(path, headers={"X-Webhook-Secret": secret}).status_code == 204
    until(lambda: "UTC" in tokmend("watch", "list")[1], pause=0.5)
    [upload_id] = re.findall(r"corpus_\w+", tokmend("uploads", "list")[1])
    assert tokmend("uploads", "delete", upload_id)[0] == 2
    assert (
        tokmend("watch", "delete", watch_id)[0] == tokmend("uploads", "delete", upload_id)[0] == 0
    )
    assert tokmend("teams", "webhook-secret", "web")[1].startswith("whsec_")
    job = Client().submit(MODEL, "deva", kind="diagnose")
    events = Client().events(job.id)
    next(events)
    with monkeypatch.context() as operator:
        operator.setenv("TOKMEND_API_KEY", daemon.api_key)
        assert tokmend("teams", "revoke-key", "web", "ci")[0] == 0
    with pytest.raises(InputError, match="API key"):
        list(events)
    daemon.http.post(f"/v1/jobs/{job.id}/cancel")
    assert "API key" in tokmend("watch", "list")[2]


def test_the_clients_explain_what_went_wrong(daemon, tokmend, monkeypatch, tmp_path):
    def complaint(*arguments):
        status, _, error = tokmend(*arguments)
        return status, error.splitlines()[-1]

    status, line = complaint("submit", "acme/missing", "Devanagari", "--out", tmp_path / "out")
    assert (status, "acme/missing" in line, list(tmp_path.iterdir())) == (1, True, [])
    assert complaint("submit", MODEL, "Devanagri")[0] == 2
    assert complaint("jobs", "show", "job_0")[0] == 2
    monkeypatch.setenv("TOKMEND_API_KEY", "another")
    assert "API key" in complaint("jobs")[1]


def test_the_manuals_examples_run(daemon, tmp_path):
    for name in ("curl", "jq"):
        program(name)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/http-api.md").read_text(), re.DOTALL)
    daemon.hub.add_model("HuggingFaceTB/SmolLM2-135M", daemon.folder / "models/qwen3")
    (tmp_path / "nepali.txt").write_text(nepali_text())
    (tmp_path / ".curlrc").write_text(f'header = "Authorization: Bearer {daemon.api_key}"\n')
    script = "\n".join([f'tokmend() {{ {shlex.join(TOKMEND)} "$@"; }}', *blocks])
    ours = {
        "TOKMEND_URL": daemon.url,
        "TOKMEND_API_KEY": daemon.api_key,
        "CURL_HOME": str(tmp_path),
    }
    environment = daemon.environment | ours | {"no_proxy": "127.0.0.1"}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)
    by_curl, by_client = tmp_path / "tokenizer.json", tmp_path / "repaired/tokenizer.json"
    assert by_curl.read_bytes() == by_client.read_bytes()


@pytest.mark.parametrize("same", ["data-dir", "port"])
def test_a_second_daemon_leaves_the_first_alone(daemon, tmp_path, same):
    flags = {"data-dir": tmp_path, "port": 0} | {same: getattr(daemon, same.replace("-", "_"))}
    command = [*TOKMEND, "serve", *(f"--{name}={value}" for name, value in flags.items())]
    second = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert second.returncode == 2
    assert [f"--{same}" in line for line in second.stderr.splitlines()] == [True]
    assert daemon.http.get("/readyz").is_success
