"""Stops a Python process before it looks up, or connects to, any host but this machine.

The stand-in Hub installs it in the test's process, and puts this folder on its children's path.
"""

import ipaddress
import os
import socket

LOG_VARIABLE = "STAND_IN_HUB_STRAYS"
_THIS_MACHINE = {None, "", "localhost", "127.0.0.1", "::1"}


class StrayConnectionError(Exception):
    """Not an OSError, which clients would retry or take for being offline."""


def install(set_attribute):
    look_up = socket.getaddrinfo

    def guarded_look_up(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        if not _is_address(name):
            _check(name)
        return look_up(host, *arguments, **options)

    set_attribute(socket, "getaddrinfo", guarded_look_up)
    for method in ("connect", "connect_ex"):
        set_attribute(socket.socket, method, _guarded(getattr(socket.socket, method)))


def _guarded(connect):
    def guarded_connect(self, address):
        if self.family in (socket.AF_INET, socket.AF_INET6):
            _check(address[0])
        return connect(self, address)

    return guarded_connect


def _is_address(host):
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _check(host):
    if host not in _THIS_MACHINE:
        # The log fails the test even where the code under test swallows the error.
        with open(os.environ[LOG_VARIABLE], "a", encoding="utf-8") as log:  # noqa: PTH123
            print(host, file=log)
        raise StrayConnectionError(f"a test with the stand-in Hub may not talk to {host}")


if __name__ == "sitecustomize" and LOG_VARIABLE in os.environ:
    install(setattr)
