from functools import partial

import pytest

from tests.support.hub import TOKEN, Account
from tests.support.repairs import repair_tokenizer
from tests.support.reports import sample_report
from tests.support.repos import card, model_files, write_files
from tests.support.tiny_models import tiny_model, tiny_tokenizer
from tokmend.errors import InputError, TransientError
from tokmend.publish.folder import assemble
from tokmend.publish.push import check_push, push, push_output
from tokmend.source.fetch import fetch_small_files
from tokmend.source.resolve import resolve

REPO = "acme/tiny-nepali"
STEPS = [
    "POST /api/repos/create",
    "PUT .*/settings",
    "POST /api/validate-yaml",
    "POST .*/preupload",
    "POST .*/objects/batch",
    "PUT /lfs",
    "POST .*/commit",
]


@pytest.fixture
def source(hub):
    hub.add_model("meta/tiny", files=model_files(), gated="manual", granted=True)
    return resolve("meta/tiny", need_weights=True)


@pytest.fixture
def folder(tmp_path):
    report = sample_report(files=[*model_files(), "README.md"]).model_dump_json()
    files = {"report.json": report, "README.md": card(tags=["tokmend"])}
    return write_files(tmp_path / "out", model_files(files=files))


@pytest.fixture
def publish(folder, source, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client has back-off of its own.
    return partial(push, folder, repo=REPO, source=source, job_id="job-1")


def assert_published_once(hub, folder, pushed):
    repo = hub.repos[REPO]
    assert [commit.sha for commit in hub.commits] == [pushed.commit] == [repo.sha]
    assert all(repo.files[name] == (folder / name).read_bytes() for name in model_files())
    assert repo.files["README.md"] == (folder / "README.md").read_bytes()
    assert (repo.private, repo.gated, pushed.url) == (True, "manual", f"{hub.url}/{REPO}")


def refusal(action, *arguments):
    with pytest.raises(InputError) as raised:
        action(*arguments)
    return raised.value


def test_transformers_loads_what_was_pushed(hub, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = tiny_model(tmp_path / "model", "llama", sharded=True)
    source = resolve(str(model), need_weights=True)
    report = sample_report(source)
    assemble(tmp_path / "out", report=report, source_files=model, tokenizer=model, checkpoint=model)
    push(tmp_path / "out", repo=REPO, source=source, job_id=report.job_id)
    ids = AutoTokenizer.from_pretrained(REPO)("The river rose", return_tensors="pt").input_ids
    ours, pushed = (AutoModelForCausalLM.from_pretrained(name)(ids) for name in (model, REPO))
    assert torch.equal(ours.logits, pushed.logits)
    assert not hub.repos[REPO].gated


def test_a_second_push_changes_nothing(hub, folder, source, publish):
    pushed = publish()
    check_push(REPO, source, "job-1")
    assert publish() == pushed
    assert_published_once(hub, folder, pushed)


@pytest.mark.parametrize("fault", [429, 500, "drop", "drop-after"])
@pytest.mark.parametrize("step", STEPS)
def test_a_fault_at_any_step_still_gives_one_commit(hub, folder, publish, step, fault):
    hub.fail(fault, step)
    assert_published_once(hub, folder, publish())
    assert hub.faults_served == {fault: 1}


@pytest.mark.parametrize("step", STEPS)
def test_a_push_that_died_after_any_step_can_be_run_again(hub, folder, publish, step):
    hub.fail("drop-after", step, times=1000)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(TransientError):
        patch.setattr("tokmend.hub.WAITS_SECONDS", ())
        publish()
    hub.recover()
    assert_published_once(hub, folder, publish())


def test_the_claim_is_stored_before_the_repo_is_created(hub, publish, tmp_path):
    journal, seen = tmp_path / "journal", []
    publish(journal=journal, sync=lambda: seen.append((any(journal.iterdir()), REPO in hub.repos)))
    assert seen == [(True, False)]


@pytest.mark.parametrize(
    "files",
    [{}, {"notes.txt": "ours"}, {"report.json": '{"job_id": "job-2"}'}, {"report.json": "["}],
)
def test_a_repo_that_this_job_did_not_create_is_left_alone(hub, source, publish, files):
    before = hub.add_model("acme/TINY-nepali", files=files, private=True).sha
    assert refusal(check_push, REPO, source, "job-1").code == "push-name-taken"
    assert refusal(publish).code == "push-name-taken"
    repo = hub.repos["acme/TINY-nepali"]
    assert (repo.sha, repo.gated, hub.commits) == (before, False, [])


def test_a_repo_that_appears_at_the_last_moment_is_left_alone(hub, publish):
    hub.add_model(REPO, private=True)
    hub.fail(404, f"GET /api/models/{REPO}")
    assert refusal(publish).code == refusal(publish).code == "push-name-taken"
    assert hub.commits == []


def test_a_commit_by_someone_else_during_the_upload_wins(hub, publish):
    hub.fail(lambda: hub.add_model(REPO, files={"notes.txt": "ours"}), "PUT /lfs")
    assert refusal(publish).code == "push-name-taken"
    assert hub.commits == []


@pytest.mark.parametrize(
    ("account", "cause"),
    [
        (None, "no valid Hub token"),
        (Account("tester", {"acme": "write"}, token_role="read"), "can only read"),
        (Account("tester", {"acme": "read"}), "tester may not write"),
        (Account("tester"), "tester may not write"),
        (Account("tester", {"acme": "write"}, "fineGrained", ("tester",)), "not scoped"),
    ],
)
def test_write_access_is_checked_without_writing(hub, source, account, cause):
    fetch_small_files(source)
    hub.accounts[TOKEN] = account
    error = refusal(check_push, REPO, source, "job-1")
    assert error.code == "push-forbidden"
    assert cause in error.message
    assert TOKEN not in error.message
    hub.accounts[TOKEN] = Account("tester", {"acme": "write"}, "fineGrained", ("acme",))
    check_push(REPO, source, "job-1")
    assert list(hub.repos) == ["meta/tiny"]


@pytest.mark.parametrize("is_limited", [False, True])
def test_a_batch_asks_for_the_account_once_and_never_waits_for_it(hub, source, is_limited):
    if is_limited:
        hub.fail(429, "whoami", times=99)
    for index in range(3):
        check_push(f"{REPO}-{index}", source, f"job-{index}")
    assert sum("whoami" in request for request in hub.requests) == 1


def test_a_card_that_the_hub_would_reject_stops_the_job_before_its_work(hub, tmp_path):
    model = tiny_tokenizer(tmp_path / "model", "llama")
    write_files(model, {"README.md": card(license="other", license_name="Acme Licence")})
    error = refusal(partial(repair_tokenizer, push=REPO), model, tmp_path)
    assert error.code == "push-card"
    assert '"license_name" with value "Acme Licence"' in error.message
    assert not hub.repos and not (tmp_path / "out").exists()


def test_a_full_account_is_named_as_the_cause_and_keeps_no_empty_repo(hub, source, folder):
    publish = partial(push, folder, repo=REPO, source=source, job_id="job-1")
    hub.storage_bytes = 10
    assert "storage limit reached" in refusal(publish).message
    assert list(hub.repos) == ["meta/tiny"]


def test_a_llama_derivative_must_be_named_so(hub):
    hub.add_model("meta/tiny", files=model_files(files={"README.md": card(license="llama3.2")}))
    source = resolve("meta/tiny", need_weights=True)
    assert "acme/Llama-tiny-nepali" in refusal(check_push, REPO, source, "job-1").message
    check_push("acme/Llama-tiny-nepali", source, "job-1")


@pytest.mark.parametrize("repo", ["acme/a--b", "acme/a.git", "acme/a."])
def test_a_name_that_the_hub_would_refuse_is_refused_early(source, repo):
    assert "not a valid Hub id" in refusal(check_push, repo, source, "job-1").message


def test_a_finished_folder_is_published_later_under_the_same_rules(hub, source, folder, tmp_path):
    assert refusal(push_output, tmp_path, REPO).code == "not-an-output"
    sample_report(source, files=[*model_files(), "README.md"]).write(folder / "report.json")
    write_files(folder, {"customers.csv": "mine"})
    write_files(folder, {"README.md": card(license="llama3.1"), ".git/config": "", ".env": ""})
    assert "--push" in refusal(push_output, folder, None).message
    assert refusal(push_output, folder, REPO).code == "push-name"
    assert push_output(folder, "acme/Llama-ne") == push_output(folder, "acme/Llama-ne")
    (commit,) = hub.commits
    assert set(commit.paths) == {*model_files(), "README.md", "report.json", "report.html"}
    assert push_output(folder, "acme/Llama-ne").left_out == ("customers.csv",)
    assert (hub.repos[commit.repo].private, hub.repos[commit.repo].gated) == (True, "manual")
