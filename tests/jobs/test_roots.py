import pytest

from tokmend.errors import InputError
from tokmend.jobs.roots import confine_model, confine_source


@pytest.fixture
def root(tmp_path):
    for name in ("root/text/a.txt", "root/linked/a.txt", "root-two/secret.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("text")
    (tmp_path / "root/linked/b.txt").symlink_to(tmp_path / "root-two/secret.txt")
    (tmp_path / "root/door").symlink_to(tmp_path / "root-two")
    (tmp_path / "root/text/loop").symlink_to(tmp_path / "root/text")
    return tmp_path / "root"


@pytest.mark.parametrize("path", ["text", "text/a.txt", "text/*.txt", "linked/a.txt#1"])
def test_paths_under_a_root_pass_but_no_root_is_allowed_by_default(root, path):
    assert confine_source(f"{root}/{path}", [root]) == f"{root}/{path}"
    with pytest.raises(InputError, match="TOKMEND_ALLOWED_ROOTS"):
        confine_source(f"{root}/{path}", [])


@pytest.mark.parametrize(
    "path",
    [
        "ROOT-two/secret.txt",
        "ROOT/../root-two/secret.txt",
        "ROOT/door/secret.txt",
        "ROOT/linked",
        "ROOT/linked/b.txt#column",
        "ROOT/linked/*.txt",
        "ROOT/*/secret.txt",
        "ROOT*/secret.txt",
        "file://ROOT/text/a.txt",
        "~/a.txt",
        "s3://bucket/a.txt",
        "hf://datasets/a/b/../../c",
        "hf://datasets/a/b::file://ROOT-two/secret.txt",
    ],
)
def test_whatever_leads_outside_is_refused(root, path):
    with pytest.raises(InputError) as refusal:
        confine_source(path.replace("ROOT", str(root)), [root])
    assert refusal.value.code == "path-not-allowed"


@pytest.mark.parametrize("model", ["gpt2", "Qwen/Qwen3-0.6B", "a/b@refs/pr/1"])
def test_hub_names_need_no_root(model):
    assert confine_model(model, []) == model
    assert confine_source("hf://datasets/a/b/*.parquet", []) == "hf://datasets/a/b/*.parquet"


def test_a_hub_id_cannot_name_a_folder_beside_the_server(root, monkeypatch):
    monkeypatch.chdir(root.parent)
    assert confine_model("root/text", [root]) == str(root / "text")
    with pytest.raises(InputError):
        confine_model("root/text", [])
