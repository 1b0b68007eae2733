"""Refusals that the daemon's callers tell apart. Each has its own HTTP status."""

from tokmend.errors import InputError, TransientError


class NotFoundError(InputError):
    """No such job, batch, upload or file."""


class ConflictError(InputError):
    """The thing exists, but its state does not allow this."""


class GoneError(InputError):
    """The files have expired."""


class TooLargeError(InputError):
    """Past one of the stated limits on size."""


class BusyError(TransientError):
    """The queue is full."""
