"""A real S3 server on loopback: seaweedfs."""

import contextlib
import json
import socket
import subprocess

import fsspec

from tests.support.daemon import program, until

KEY, SECRET = "tester", "the-secret-of-the-test-bucket"
PORTS = [
    f"-{server}.port{kind}"
    for server in ("master", "volume", "filer", "s3")
    for kind in ("", ".grpc")
]


@contextlib.contextmanager
def s3_server(folder):
    """The variables that reach a server which has the bucket `tokmend`."""
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": KEY, "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    command = [
        *(program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['-s3.port']}"
    with (
        (folder / "weed.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            until(lambda: _make_bucket(endpoint, server), pause=0.25)
            yield {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.kill()


def _make_bucket(endpoint, server):
    assert server.poll() is None, "seaweedfs has stopped; see weed.log"
    options = {"key": KEY, "secret": SECRET, "config_kwargs": {"retries": {"max_attempts": 0}}}
    with contextlib.suppress(Exception):
        socket.create_connection(("127.0.0.1", int(endpoint.rpartition(":")[2]))).close()
        files = fsspec.filesystem("s3", endpoint_url=endpoint, **options)
        files.makedirs("tokmend", exist_ok=True)
        files.pipe("tokmend/ready", b"A first write shows that a volume is up.")
        return True
    return False


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]
