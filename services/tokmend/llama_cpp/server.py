"""A GGUF file in `llama-server`.

`llama-completion` is no way to a model's text: it can exit before its logger has printed the end.
"""

import json
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tokmend.errors import TokmendError
from tokmend.llama_cpp.programs import failure, find_program

PROGRAM = "llama-server"
_BROKEN_CHARACTER = "Failed to parse input"


@contextmanager
def serving(model: Path, *options: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    key, quiet = secrets.token_hex(), subprocess.DEVNULL
    command = [find_program(PROGRAM), "--model", str(model.absolute()), "--jinja", *options]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", key, "--ctx-size", "4096"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=log) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            # The server drops a connection after a stream, without saying that it will.
            headers={"Authorization": f"Bearer {key}", "Connection": "close"},
            timeout=None,
            trust_env=False,
        ) as client,
    ):
        try:
            while not _is_up(client):
                if process.poll() is not None:
                    log.seek(0)
                    raise failure(PROGRAM, model, log.read(), process.returncode)
                time.sleep(0.1)
            yield client
        finally:
            process.kill()


def answer(server: httpx.Client, question: str, tokens: int) -> str:
    """It is greedy, with thinking off. An answer that the server cannot parse is empty."""
    body = {
        "messages": [{"role": "user", "content": question}],
        "temperature": 0,
        "max_tokens": tokens,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    response = server.post("/v1/chat/completions", json=body)
    return (
        str(response.json()["choices"][0]["message"]["content"] or "")
        if response.is_success
        else ""
    )


def complete(server: httpx.Client, prompt: str, tokens: int) -> str:
    """It is greedy. It is streamed, which keeps the text before a broken character."""
    body = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "stream": True}
    lines = server.post("/completion", json=body).content.splitlines()
    events = [json.loads(line.removeprefix(b"data: ")) for line in lines if line]
    for cause in (event["error"]["message"] for event in events if "error" in event):
        if not cause.startswith(_BROKEN_CHARACTER):
            message = f"{PROGRAM} wrote no text ({cause[:200]}); update llama.cpp"
            raise TokmendError("llama-cpp-failed", message)
    return "".join(event.get("content", "") for event in events)


def _is_up(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/health").is_success
    return False
