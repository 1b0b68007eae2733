"""A GGUF file in `llama-server`, asked through its OpenAI route."""

import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tokmend.errors import TokmendError
from tokmend.llama_cpp.programs import find_program

PROGRAM = "llama-server"


@contextmanager
def serving(model: Path, *options: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    key, quiet = secrets.token_hex(), subprocess.DEVNULL
    command = [find_program(PROGRAM), "--model", str(model.absolute()), "--jinja", *options]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", key, "--ctx-size", "4096"]
    with (
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {key}"},
            timeout=None,
            trust_env=False,
        ) as client,
    ):
        try:
            while not _is_up(client):
                if process.poll() is not None:
                    message = f"{PROGRAM} cannot serve {model.name}; run it to see why"
                    raise TokmendError("llama-cpp-failed", message)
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


def _is_up(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/health").is_success
    return False
