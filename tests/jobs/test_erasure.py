import threading

import pytest

from tests.support.daemon import redis_files, redis_server, until
from tests.support.jobs import fail, new_job
from tokmend.jobs import deletion
from tokmend.jobs.backend import Backend
from tokmend.settings import Settings
from tokmend_workers.background import BackgroundRunner


@pytest.mark.parametrize(
    "flags", [(), ("--appendonly", "no", "--save", "3600 1")], ids=["log", "snapshot"]
)
def test_a_deleted_jobs_text_leaves_the_files_of_redis(tmp_path, flags):
    with redis_server(tmp_path / "redis", "--rdbcompression", "no", *flags) as url:
        backend = Backend(Settings(redis_url=url, data_dir=tmp_path))
        job = fail(backend, backend.jobs.create(new_job()).id)
        if flags:
            backend.redis.save()
        deletion.delete_job(backend, job.id)
        assert b"it broke" in redis_files(tmp_path)
        BackgroundRunner(backend, "erase", threading.Event()).tick()
        until(lambda: b"it broke" not in redis_files(tmp_path), 10)
        assert job.id.encode() in redis_files(tmp_path)
