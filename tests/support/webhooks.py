"""A server on loopback that takes webhooks."""

import base64
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "whsec_" + base64.b64encode(b"a secret of 24 bytes or more").decode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.calls.append((body, dict(self.headers)))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("Location", f"{self.server.url}/moved")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiver(*statuses):
    """Answers with `statuses` in turn and then 204. Its `calls` are each body and its headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.statuses, server.calls = list(statuses), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
