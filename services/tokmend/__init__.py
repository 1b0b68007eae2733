"""Repair a language model's tokenizer for a script.

The names in `__all__` are the public Python interface. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING

from tokmend.errors import InputError, TokmendError
from tokmend.version import __version__

if TYPE_CHECKING:
    from tokmend.client.client import Client
    from tokmend.interface import apply, cost, diagnose, evaluate, repair, verify

__all__ = [
    "Client",
    "InputError",
    "TokmendError",
    "__version__",
    "apply",
    "cost",
    "diagnose",
    "evaluate",
    "repair",
    "verify",
]


def __getattr__(name: str) -> object:
    """These load on first use, so that `tokmend --help` imports next to nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'tokmend' has no attribute {name!r}")
    home = "tokmend.client.client" if name == "Client" else "tokmend.interface"
    return getattr(importlib.import_module(home), name)
