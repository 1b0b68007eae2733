"""`python -m tokmend_api.http FD` serves on a socket that `tokmend serve` holds open."""

import socket
import sys

from tokmend.settings import Settings
from tokmend_api.http.server import serve_api

if __name__ == "__main__":
    serve_api(Settings.load(), socket.socket(fileno=int(sys.argv[1])))
